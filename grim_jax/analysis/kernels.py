"""The empirical NTK, K(x, x') = <grad f(x), grad f(x')>, and the kernels made from it.

`f(params, batch)` must treat the items of its batch independently, so no batch norm in training
mode. Each function works under `jit` and `vmap`. `block` is the most inputs whose gradients are
held at a time; it changes memory and time, never the result. Gradients are taken
for the real floating leaves of `params`: any others, such as a step counter, are held fixed.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from grim_jax.analysis.batches import Function, as_batch, count
from grim_jax.analysis.blocks import Form, gram
from grim_jax.analysis.tracing import in_place_of_weights
from grim_jax.errors import InputError
from grim_jax.stage import Params, PyTree


def ntk(
    f: Function,
    params: Params,
    x1: PyTree,
    x2: PyTree = None,
    *,
    trace: bool = False,
    block: int | None = None,
) -> Array:
    """The kernel between two batches, or within one.

    Args:
        trace: Sum the entries [i, j, a, a] over outputs a, and compute no others. Shape (n1, n2).

    Returns:
        Shape (n1, n2) if `f` returns (n,), and (n1, n2, k, k) if it returns (n, k). Entry
        [i, j, a, b] pairs output a of x1[i] with output b of x2[j].
    """
    return gram(f, params, x1, x2, block, Form(trace))[0]


def ntk_shares(
    f: Function,
    params: Params,
    x1: PyTree,
    x2: PyTree = None,
    *,
    trace: bool = False,
    block: int | None = None,
) -> PyTree:
    """`params`, with each weight array's share of `ntk` in its place. The shares sum to `ntk`.

    A leaf that is held fixed has None.
    """
    return in_place_of_weights(params, gram(f, params, x1, x2, block, Form(trace, shares=True)))


def cosine_ntk(
    f: Function, params: Params, x1: PyTree, x2: PyTree = None, *, block: int | None = None
) -> Array:
    """Cosines between whole Jacobians, shape (n1, n2). A zero gradient has cosine 0 with all."""
    return gram(f, params, x1, x2, block, Form(trace=True, cosine=True))[0].clip(-1, 1)


def action_ntk(
    f: Function,
    params: Params,
    x1: PyTree,
    x2: PyTree = None,
    *,
    actions1: ArrayLike | None = None,
    actions2: ArrayLike | None = None,
    cosine: bool = False,
    block: int | None = None,
) -> Array:
    """The kernel of one Q-value per state, shape (n1, n2). Actions not given are greedy."""
    if x2 is None and actions2 is not None:
        x2 = x1
    first = _with_actions(f, params, x1, actions1)
    second = None if x2 is None else _with_actions(f, params, x2, actions2)
    return (cosine_ntk if cosine else ntk)(
        partial(_at_action, f), params, first, second, block=block
    )


def gradient_interference(
    loss: Function, params: Params, batch: PyTree, *, block: int | None = None
) -> Array:
    """Cosines between per-sample loss gradients, shape (n, n). Below 0, two samples conflict.

    Args:
        loss: `loss(params, batch)` gives each sample's loss, shape (n,).
        batch: An array, or a tuple or dict of arrays such as (inputs, targets).
    """
    return cosine_ntk(loss, params, batch, block=block)


GREEDY = -1


def _at_action(f: Function, params: Params, batch: tuple[PyTree, Array]) -> Array:
    states, actions = batch
    q = f(params, states)
    actions = jnp.where(actions == GREEDY, q.argmax(axis=-1), actions)
    return jnp.take_along_axis(q, actions[:, None], axis=-1)[:, 0]


def _with_actions(f: Function, params: Params, x: PyTree, actions: PyTree) -> tuple[PyTree, Array]:
    x = as_batch(x)
    n, q = count(x), jax.eval_shape(lambda x: f(params, x), x)
    if q.ndim != 2:
        raise InputError(f"f must return Q-values of shape (n, actions), not {q.shape}")
    if actions is None:
        return x, jnp.full(n, GREEDY)
    if not isinstance(actions, jax.core.Tracer):
        actions = np.asarray(actions)
        if not np.isin(actions, np.arange(q.shape[1])).all():
            raise InputError(f"actions must be whole numbers from 0 to {q.shape[1] - 1}")
    if actions.shape != (n,):
        raise InputError(f"{n} states need actions of shape ({n},), not {actions.shape}")
    return x, jnp.asarray(actions, int)
