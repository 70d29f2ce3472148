"""The batched interface that every game implements, and the family that games belong to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from grim_jax.envs.config import EnvConfig
from grim_jax.spec import Spec
from grim_jax.stage import PyTree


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

    @property
    def distinct_actions(self) -> tuple[int, ...]:
        """Any other action does the same as one of these."""

    @property
    def resumable(self) -> bool:
        """Whether a saved state holds the games in progress."""

    def reset(self, key: Array, n: int) -> tuple[PyTree, TimeStep]: ...

    def step(self, state: PyTree, key: Array, action: Array) -> tuple[PyTree, TimeStep]: ...

    def once_started(self) -> "Env":
        """All that `step` needs. Games that agree in this share a compiled program."""

    def for_one_episode(self) -> "Env":
        """The same up to each copy's first `done`. After that, a copy may stand still."""

    def unpadded(self) -> "Env":
        """The game with only its own channels, if it can. Padding is 0, so it only costs time."""


class Family(Protocol):
    """Games that share one `Spec`, and so can share a network. A task is named `family/game`."""

    @property
    def spec(self) -> Spec: ...

    def games(self) -> Sequence[str]: ...

    def make(self, game: str, config: EnvConfig) -> Env: ...

    def identity(self, game: str, config: EnvConfig) -> Mapping[str, object]:
        """All that the game's rules depend on, for stage keys."""

    def settle(self, config: EnvConfig) -> EnvConfig:
        """The config with a choice in place of each "auto" that this family reads."""

    def notices(self, game: str, config: EnvConfig) -> list[str]:
        """Try the game before any work. Returns what its user should know."""
