"""The shape shared by everything that the driver runs."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

type PyTree = Any
"""Arrays in nested containers. JAX has no type for these."""
type Params = PyTree
"""A pytree of weights."""


class Mean(NamedTuple):
    """A mean kept as a sum and a count, so that it adds up over iterations."""

    total: Array
    weight: Array

    @classmethod
    def of(cls, total: ArrayLike, weight: ArrayLike = 1) -> "Mean":
        return cls(jnp.asarray(total, jnp.float32), jnp.asarray(weight, jnp.float32))


type Metrics = dict[str, Mean]


class Stage[State, Inputs](Protocol):
    """An `init`/`step` pair for one seed, over an immutable state.

    A stage is hashable and holds no arrays, so equal stages share a compiled program. Whatever
    it only reads (frozen networks, pools of states) arrives as `inputs`.
    """

    @property
    def steps(self) -> int:
        """The length asked for. The driver rounds it up to whole iterations."""

    @property
    def stride(self) -> int:
        """Steps taken by one call of `step`."""

    def init(self, key: Array, inputs: Inputs, /) -> State: ...

    def step(
        self, state: State, inputs: Inputs, key: Array, iteration: Array, /
    ) -> tuple[State, Metrics]:
        """One iteration. `iteration` is shared by all seeds, so a branch on it stays a branch."""


def iterations(steps: int, stride: int) -> int:
    """The fewest iterations that cover `steps`."""
    return -(-steps // stride)
