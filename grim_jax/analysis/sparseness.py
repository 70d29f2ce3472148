"""How much of a function, of its slope, or of a trained network is near zero."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from grim_jax.errors import InputError
from grim_jax.policy import Policy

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


def network_sparsity(policy: Policy, states: ArrayLike, eps: float = 1e-3) -> NetworkSparsity:
    """The measured sparsity of a policy on a batch of states."""
    _check_eps(eps)
    features, gradients = np.mean(_shares(policy, jnp.asarray(states), eps), axis=1).tolist()
    return NetworkSparsity(features, gradients)


@jax.jit
def _shares(policy: Policy, states: Array, eps: float) -> tuple[Array, Array]:
    def near_zero(arrays: list[Array]) -> Array:
        small = jnp.stack([(jnp.abs(x) <= eps).sum() for x in arrays]).sum()
        return small / sum(x.size for x in arrays)

    def of_state(state: Array) -> tuple[Array, Array]:
        def greedy_value(params: Array) -> Array:
            q = policy.apply(params, state[None])[0]
            return q[q.argmax()]

        gradient = jax.tree.leaves(jax.grad(greedy_value)(policy.params))
        return near_zero([policy.features(policy.params, state[None])]), near_zero(gradient)

    return jax.lax.map(of_state, states)


def _check_eps(eps: float) -> None:
    if not eps >= 0:
        raise InputError(f"eps must be at least 0, not {eps}")
