"""The batched interface that every family of games implements."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from grim_jax.spec import Spec


class TimeStep(NamedTuple):
    """What a step leads to, for each of n games played side by side.

    Reset is next-step: a `done` step shows the game's last observation. The step after it
    ignores its action, and is `first`.
    """

    observation: Array
    reward: Array
    """Never clipped."""
    terminal: Array
    """Nothing is to be bootstrapped from this observation."""
    done: Array
    """The game is over, by a true ending or by the time limit."""
    first: Array


def opening(observation: Array) -> TimeStep:
    """The time step that starts a batch of games."""
    no = jnp.zeros(len(observation), bool)
    return TimeStep(observation, jnp.zeros(len(observation)), terminal=no, done=no, first=~no)


class Env(Protocol):
    """A batch of copies of one game. Hashable, and holds no arrays."""

    @property
    def spec(self) -> Spec: ...

    def reset(self, key: Array, n: int) -> tuple[Any, TimeStep]: ...

    def step(self, state: Any, key: Array, action: Array) -> tuple[Any, TimeStep]: ...
