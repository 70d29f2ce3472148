"""Batching, next-step reset and a time limit for games that are written in JAX."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.envs.base import TimeStep, opening
from grim_jax.spec import Spec
from grim_jax.stage import PyTree


class Game(Protocol):
    """The rules of one copy of a game."""

    @property
    def spec(self) -> Spec: ...

    @property
    def actions(self) -> int:
        """How many of the family's actions are its own."""
        return self.spec.actions

    def start(self, key: Array) -> PyTree: ...

    def move(self, state: PyTree, key: Array, action: Array) -> tuple[PyTree, Array, Array]:
        """The next state, the reward, and whether the game has truly ended."""

    def observe(self, state: PyTree) -> Array: ...

    def out_of_time(self, state: PyTree) -> Array | bool:
        """Whether a time limit of the game's own has passed."""
        return False

    def unpadded(self) -> Self:
        return self


class CompiledState(NamedTuple):
    game: PyTree
    elapsed: Array
    done: Array


@dataclass(frozen=True)
class CompiledEnv:
    """An `Env` that runs on the device."""

    game: Game
    time_limit: int
    resumable = True

    @property
    def spec(self) -> Spec:
        return self.game.spec

    @property
    def distinct_actions(self) -> tuple[int, ...]:
        return tuple(range(self.game.actions))

    def once_started(self) -> Self:
        return self

    def for_one_episode(self) -> Self:
        return self

    def unpadded(self) -> Self:
        return replace(self, game=self.game.unpadded())

    def reset(self, key: Array, n: int) -> tuple[CompiledState, TimeStep]:
        games = jax.vmap(self.game.start)(jax.random.split(key, n))
        timestep = opening(jax.vmap(self.game.observe)(games))
        return CompiledState(games, jnp.zeros(n, jnp.int32), timestep.done), timestep

    def step(
        self, state: CompiledState, key: Array, action: Array
    ) -> tuple[CompiledState, TimeStep]:
        return jax.vmap(self._step_one)(state, jax.random.split(key, len(action)), action)

    def _step_one(
        self, state: CompiledState, key: Array, action: Array
    ) -> tuple[CompiledState, TimeStep]:
        first = state.done
        moved, reward, ended = self.game.move(state.game, key, action)
        game = jax.tree.map(lambda a, b: jnp.where(first, a, b), self.game.start(key), moved)
        elapsed = jnp.where(first, 0, state.elapsed + 1)
        terminal = ended & ~first
        done = terminal | (elapsed >= self.time_limit) | self.game.out_of_time(game)
        reward = jnp.where(first, 0.0, reward)
        timestep = TimeStep(self.game.observe(game), reward, terminal, done, first)
        return CompiledState(game, elapsed, done), timestep
