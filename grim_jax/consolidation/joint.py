"""Several games as one, so that the LTM's usual step distils all their teachers at once.

Every batch is cut into equal parts, one for each game in order.
"""

from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from grim_jax.consolidation.objectives import Objective
from grim_jax.envs.base import Env, TimeStep
from grim_jax.policy import Policy
from grim_jax.spec import Spec
from grim_jax.stage import PyTree


@dataclass(frozen=True)
class AllGames:
    """An `Env`."""

    envs: tuple[Env, ...]

    @property
    def spec(self) -> Spec:
        return self.envs[0].spec

    @property
    def distinct_actions(self) -> tuple[int, ...]:
        return tuple(range(self.spec.actions))

    @property
    def resumable(self) -> bool:
        return all(env.resumable for env in self.envs)

    def reset(self, key: Array, n: int) -> tuple[PyTree, TimeStep]:
        pairs = zip(self.envs, jax.random.split(key, games := len(self.envs)), strict=True)
        return _joined([env.reset(key, n // games) for env, key in pairs])

    def step(self, state: PyTree, key: Array, action: Array) -> tuple[PyTree, TimeStep]:
        keys, actions = jax.random.split(key, len(state)), jnp.split(action, len(state))
        each = zip(self.envs, state, keys, actions, strict=True)
        return _joined([env.step(*arguments) for env, *arguments in each])

    def once_started(self) -> Self:
        return replace(self, envs=tuple(env.once_started() for env in self.envs))

    def for_one_episode(self) -> Self:
        return self

    def unpadded(self) -> Self:
        return self


class AllTeachers(struct.PyTreeNode):
    policies: tuple[Policy, ...]

    def __call__(self, observations: Array) -> Array:
        parts = zip(self.policies, jnp.split(observations, len(self.policies)), strict=True)
        return jnp.concatenate([teacher(seen) for teacher, seen in parts])


@dataclass(frozen=True)
class ForEachGame:
    """An `Objective` whose statistics are a tuple, with an entry for each game."""

    objectives: tuple[Objective, ...]
    """One for each game. They differ only in the outputs that their teachers have."""

    @property
    def raw(self) -> bool:
        return self.objectives[0].raw

    def statistics(self, reference: Array) -> PyTree:
        parts = zip(self.objectives, jnp.split(reference, len(self.objectives)), strict=True)
        return tuple(objective.statistics(part) for objective, part in parts)

    def label(self, outputs: Array, statistics: PyTree) -> Array:
        parts = zip(self.objectives, jnp.split(outputs, len(statistics)), statistics, strict=True)
        return jnp.concatenate([objective.label(*part) for objective, *part in parts])

    def loss(self, outputs: Array, labels: Array) -> Array:
        return self.objectives[0].loss(outputs, labels)


def _joined(results: list[tuple[PyTree, TimeStep]]) -> tuple[PyTree, TimeStep]:
    states, timesteps = zip(*results, strict=True)
    return states, jax.tree.map(lambda *parts: jnp.concatenate(parts), *timesteps)
