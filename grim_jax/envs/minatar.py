"""MinAtar, from pgx, with 6 actions and 10 channels in every game."""

import importlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax.numpy as jnp
from jax import Array

from grim_jax.spec import MINATAR, Spec


@dataclass(frozen=True)
class MinAtar:
    """A `Game`."""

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

    def unpadded(self) -> "MinAtar":
        return replace(self, spec=replace(MINATAR, shape=tuple(self._rules.observation_shape)))

    def start(self, key: Array) -> Any:
        return self._rules.init(key)

    def move(self, state: Any, key: Array, action: Array) -> tuple[Any, Array, Array]:
        state = self._rules.step(state, action, key)
        return state, state.rewards[0], state.terminated

    def observe(self, state: Any) -> Array:
        missing = self.spec.shape[-1] - state.observation.shape[-1]
        return jnp.pad(state.observation, [(0, 0), (0, 0), (0, missing)])
