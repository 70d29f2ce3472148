"""How much of a function, of its slope, or of a trained network is near zero."""

import math
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from grim_jax.analysis.batches import Function
from grim_jax.analysis.tracing import real_weights, trace
from grim_jax.errors import InputError
from grim_jax.policy import Policy
from grim_jax.stage import Params

_PRODUCTS = "dot_general", "conv_general_dilated"
CELLS = 1_000_000
"""[-c, c] is cut into this many cells, each judged at its middle."""


class NetworkSparsity(NamedTuple):
    """Shares within eps of 0, averaged over states."""

    features: float
    """Of the last hidden layer's activations."""
    gradients: float
    """Of the greedy Q-value's derivatives with respect to every weight."""


def sparsity(fn: Callable[[Array], ArrayLike], eps: float, c: float) -> float:
    """The share of [-c, c] on which |fn| <= eps. `fn` acts on each element of an array."""
    _check_eps(eps)
    if not 0 < c < math.inf:
        raise InputError(f"c must be a finite number above 0, not {c}")
    middles = c * ((2 * np.arange(CELLS) + 1) / CELLS - 1)
    values = np.asarray(fn(jnp.asarray(middles)))
    if np.isnan(values).any():
        raise InputError(f"the function is NaN on part of [-{c}, {c}]")
    return float(np.mean(np.abs(values) <= eps))


def gradient_sparsity(fn: Callable[[Array], Array], eps: float, c: float) -> float:
    """`sparsity` of the slope of `fn`."""
    return sparsity(jax.grad(lambda x: fn(x).sum()), eps, c)


def network_sparsity(
    policy: Policy | nn.Module | nnx.Module,
    states: ArrayLike,
    eps: float = 1e-3,
    *,
    params: Params = None,
) -> NetworkSparsity:
    """The measured sparsity of a policy, or of any Flax model, on a batch of states.

    Args:
        params: For a linen module, its variables or its params.
    """
    _check_eps(eps)
    f, params = _as_function(policy, params)
    (weights, with_weights), states = real_weights(params), jnp.asarray(states)
    values = trace(lambda weights, x: f(with_weights(weights), x), weights, states[:1])
    if isinstance(policy, Policy):
        hidden = trace(lambda x: policy.features(params, x), states[:1])
    else:
        hidden = trace(_last_layers_input(lambda x: f(params, x), states[:1]), states[:1])
    features, gradients = np.mean(_shares(values, hidden, weights, states, eps), axis=1).tolist()
    return NetworkSparsity(features, gradients)


def _as_function(model: object, params: Params) -> tuple[Function, Params]:
    if isinstance(model, Policy):
        return model.apply, model.params if params is None else params
    if isinstance(model, nnx.Module):
        graph, weights, *rest = nnx.split(model, nnx.Param, ...)
        return lambda p, x: nnx.merge(graph, p, *rest, copy=True)(x), weights  # type: ignore[operator]
    if not isinstance(model, nn.Module) or params is None:
        raise InputError(
            "network_sparsity takes a policy, an nnx model, or a linen one with params="
        )
    variables = dict(params) if "params" in params else {"params": params}
    return lambda p, x: jnp.asarray(model.apply({**variables, "params": p}, x)), variables["params"]


def _last_layers_input(f: Callable[[Array], Array], x: Array) -> Callable[[Array], Array]:
    """What enters the model's last matrix product: its last hidden layer, after the activation."""
    closed = jax.make_jaxpr(f)(x)
    products = [e for e in closed.jaxpr.eqns if e.primitive.name in _PRODUCTS]
    if not products:
        raise InputError("network_sparsity found no dense or convolutional layer in the model")
    inner = closed.jaxpr.replace(outvars=[products[-1].invars[0]])
    return lambda x: jax.core.eval_jaxpr(inner, closed.consts, x)[0]


@jax.jit
def _shares(
    values: Function,
    hidden: Callable[[Array], Array],
    weights: list[Array],
    states: Array,
    eps: float,
) -> tuple[Array, Array]:
    def near_zero(arrays: list[Array]) -> Array:
        small = jnp.stack([(jnp.abs(x) <= eps).sum() for x in arrays]).sum()
        return small / sum(x.size for x in arrays)

    def of_state(state: Array) -> tuple[Array, Array]:
        def greedy_value(weights: list[Array]) -> Array:
            q = values(weights, state[None]).ravel()
            return q[q.argmax()]

        return near_zero([hidden(state[None])]), near_zero(jax.grad(greedy_value)(weights))

    return jax.lax.map(of_state, states)


def _check_eps(eps: float) -> None:
    if not eps >= 0:
        raise InputError(f"eps must be at least 0, not {eps}")
