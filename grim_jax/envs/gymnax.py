"""A user's envs in gymnax's style as a family of games. It never imports gymnax."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.envs.base import Env, Family
from grim_jax.envs.compiled import CompiledEnv, Game
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.own import OwnFamily, Shape, padding
from grim_jax.errors import InputError
from grim_jax.own import blamed, place, sketch
from grim_jax.spec import Spec
from grim_jax.stage import PyTree

Rules = tuple[Any, PyTree]
"""An env and its params."""


def gymnax_family(name: str, games: Mapping[str, Rules]) -> Family:
    """A family whose tasks are `name/game`. Each is an env with discrete actions, and its params.

    An env has `action_space(params)`, and either `reset_env` and `step_env` or `reset` and `step`.
    """
    return GymnaxFamily(name, games)


class GymnaxFamily(OwnFamily[Rules]):
    def measure(self, game: str) -> Shape:
        title = self.title(game)
        if not isinstance(self.code[game], tuple | list) or len(self.code[game]) != 2:
            raise InputError(f"{title} must be a pair (env, params)")
        env, params = self.code[game]
        for name in "action_space", "reset", "step":
            if not callable(_function(env, name)):
                raise InputError(f"{title} has no `{name}` function{place(type(env))}")
        with blamed(title, env.action_space):
            actions = env.action_space(params)
        if not hasattr(actions, "n"):
            raise InputError(
                f"{title} has actions of type {type(actions).__name__}, and Q-learning needs "
                f"discrete ones: give it an action space with `n`{place(env.action_space)}"
            )
        with blamed(title, reset := _function(env, "reset")):
            seen, _ = jax.eval_shape(lambda key: reset(key, params), jax.random.key(0))
            if not isinstance(seen, jax.ShapeDtypeStruct):
                raise ValueError("`reset` must return (observation, state), with one array first")
            space = env.observation_space(params) if hasattr(env, "observation_space") else None
        reach = max(np.abs(getattr(space, end, np.inf)).max() for end in ("low", "high"))
        return Shape.of(seen.shape, np.dtype(seen.dtype), float(reach), int(actions.n))

    def make(self, game: str, config: EnvConfig) -> Env:
        rules = _Game(self, game, config.sticky_actions, self.digests.get(game))
        return CompiledEnv(rules, config.time_limit)

    def notices(self, game: str, config: EnvConfig) -> list[str]:
        env = self.make(game, config)
        jax.eval_shape(
            lambda key: env.step(env.reset(key, 2)[0], key, jnp.zeros(2, jnp.int32)),
            jax.random.key(0),
        )
        return []


class _State(NamedTuple):
    inner: PyTree
    observation: Array
    previous_action: Array
    out_of_time: Array


@dataclass(frozen=True)
class _Game(Game):
    family: GymnaxFamily
    name: str
    sticky_actions: float
    digest: str | None
    """So that changed rules are compiled again."""

    @property
    def spec(self) -> Spec:
        return self.family.spec

    @property
    def actions(self) -> int:
        return self.family.shapes[self.name].actions

    def start(self, key: Array) -> _State:
        env, params = self.family.code[self.name]
        with blamed(self.family.title(self.name), _function(env, "reset")):
            seen, inner = _function(env, "reset")(key, params)
            state = _State(inner, self._padded(seen), jnp.int32(0), jnp.bool_(False))
        # A state often starts with Python's numbers, which its first step turns into other types.
        later = jax.eval_shape(self.move, state, key, jnp.int32(0))[0]
        return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), state, later)

    def move(self, state: _State, key: Array, action: Array) -> tuple[_State, Array, Array]:
        env, params = self.family.code[self.name]
        key, sticky_key = jax.random.split(key)
        repeat = jax.random.bernoulli(sticky_key, self.sticky_actions)
        action = jnp.where(repeat, state.previous_action, jnp.minimum(action, self.actions - 1))
        with blamed(self.family.title(self.name), step := _function(env, "step")):
            seen, inner, reward, ended, *cut, _ = step(key, state.inner, action, params)
            if not cut:
                cut = [env.is_truncated(inner, params) if hasattr(env, "is_truncated") else False]
            if jax.tree.map(jnp.shape, inner) != jax.tree.map(jnp.shape, state.inner):
                raise ValueError("`step` must return a state shaped as `reset` made it")
            reward, ended, late = (jnp.reshape(x, ()) for x in (reward, ended, *cut))
            state = _State(inner, self._padded(seen), action, late.astype(bool))
        return state, reward.astype(jnp.float32), ended.astype(bool)

    def observe(self, state: _State) -> Array:
        return state.observation

    def out_of_time(self, state: _State) -> Array:
        return state.out_of_time

    def _padded(self, seen: Array) -> Array:
        seen, shape = jnp.atleast_1d(seen), self.family.shapes[self.name].shape
        if seen.shape != shape:
            raise ValueError(f"its observation is {sketch(seen)}, and had shape {shape} at first")
        return jnp.pad(seen.astype(self.spec.dtype), padding(shape, self.spec))


def _function(env: object, name: str) -> Any:
    """gymnax's own `step` hides an episode's last observation behind the next one's first."""
    return getattr(env, f"{name}_env", None) or getattr(env, name, None)
