"""What the kernel says about one update (Lan, Vasan and Mahmood, arXiv 2509.19159)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.analysis.batches import Function, as_batch
from grim_jax.analysis.kernels import ntk
from grim_jax.analysis.tracing import real_weights
from grim_jax.errors import InputError
from grim_jax.stage import Params, PyTree


class Properties(NamedTuple):
    """The paper's three properties, for an update at one input."""

    error_correction: Array
    """K(x_t, x_t). Property 1 holds if it is not 0."""
    forgetting: Array
    """The largest |K(x, x_t)| / K(x_t, x_t) over x other than x_t. Property 2 wants 0."""
    distant_forgetting: Array
    """The same over x farther than `radius` from x_t. Property 3 wants it near 0."""


class Change(NamedTuple):
    """How the outputs move."""

    predicted: Array
    actual: Array


def ntk_properties(
    f: Function, params: Params, x: PyTree, x_t: PyTree, *, radius: float
) -> Properties:
    """How far an update at the one input `x_t` spreads over the batch `x`, for a scalar `f`."""
    x, x_t = _batch_and_item(x, x_t)
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts), x_t, x)
    kernel = ntk(f, params, both, x_t)[:, 0]
    if kernel.size > len(kernel):
        raise InputError("ntk_properties needs an f with one output, of shape (n,) or (n, 1)")
    kernel = kernel.ravel()
    own = kernel[0]
    spread = jnp.abs(kernel[1:]) / jnp.where(own > 0, own, 1)
    gaps = jax.tree.map(lambda x, x_t: (x.astype(float) - x_t).reshape(len(x), -1), x, x_t)
    distance = jnp.linalg.norm(jnp.hstack(jax.tree.leaves(gaps)), axis=-1)
    return Properties(own, *(spread.max(where=distance > r, initial=0) for r in (0, radius)))


def sgd_step_change(
    f: Function,
    params: Params,
    x: PyTree,
    x_t: PyTree,
    loss: Callable[[Array], Array],
    learning_rate: float,
) -> Change:
    """The change in f(x) from one SGD step at the one input `x_t`.

    The prediction is -rate x K(x, x_t) x dL/df, and its error is of second order in the rate.

    Args:
        loss: The loss, as a function of the output at `x_t`.
    """
    x, x_t = _batch_and_item(x, x_t)
    kernel = ntk(f, params, x, x_t)[:, 0]
    slope = jax.grad(lambda output: loss(output).sum())(f(params, x_t)[0])
    weights, with_weights = real_weights(params)
    gradient = jax.grad(lambda w: loss(f(with_weights(w), x_t)[0]).sum())(weights)
    stepped = with_weights([w - learning_rate * g for w, g in zip(weights, gradient, strict=True)])
    with jax.default_matmul_precision("highest"):
        return Change(-learning_rate * jnp.dot(kernel, slope), f(stepped, x) - f(params, x))


def _batch_and_item(x: PyTree, x_t: PyTree) -> tuple[PyTree, PyTree]:
    """The batch, and the one input as a batch of the same structure."""
    if type(x) is tuple and not (type(x_t) is tuple and all(map(np.ndim, jax.tree.leaves(x)))):
        x = list(x)  # The rows of one array, and not the parts of an input.

    def as_one(batch: Array, item: Array) -> Array:
        shape = batch.shape[1:]
        if item.shape not in (shape, (1, *shape)):
            raise InputError(f"x_t must be one input of shape {shape}, not {item.shape}")
        return item.reshape(1, *shape)

    x = as_batch(x)
    try:
        items = jax.tree.map(lambda _, item: jnp.asarray(item), x, x_t)
    except (TypeError, ValueError) as error:
        raise InputError(f"x_t must have the structure of x: {error}") from None
    return x, jax.tree.map(as_one, x, items)
