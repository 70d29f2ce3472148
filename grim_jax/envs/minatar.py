"""MinAtar, from pgx, with 6 actions and 10 channels in every game."""

import importlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from grim_jax.envs.compiled import Game
from grim_jax.spec import MINATAR, Spec
from grim_jax.stage import PyTree


@dataclass(frozen=True)
class MinAtar(Game):
    name: str
    sticky_actions: float
    spec: Spec = MINATAR

    @cached_property
    def _rules(self) -> Any:
        module = importlib.import_module(f"pgx.minatar.{self.name}")
        rules = getattr(module, "MinAtar" + self.name.title().replace("_", ""))
        return rules(use_minimal_action_set=False, sticky_action_prob=self.sticky_actions)

    def __post_init__(self) -> None:
        _ = self._rules  # pgx makes arrays on import, which must not happen under a trace.

    def unpadded(self) -> Self:
        return replace(self, spec=replace(MINATAR, shape=tuple(self._rules.observation_shape)))

    def start(self, key: Array) -> PyTree:
        return self._rules.init(key)

    def move(self, state: PyTree, key: Array, action: Array) -> tuple[PyTree, Array, Array]:
        state = self._rules.step(state, action, key)
        return state, state.rewards[0], state.terminated

    def observe(self, state: PyTree) -> Array:
        missing = self.spec.shape[-1] - state.observation.shape[-1]
        return jnp.pad(state.observation, [(0, 0), (0, 0), (0, missing)])
