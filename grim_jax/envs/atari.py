"""Atari inside compiled code: one host callback steps the emulators of every seed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import io_callback

from grim_jax.envs.base import TimeStep, opening
from grim_jax.envs.cartridges import cartridge
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.emulators import Output, open_pool, step_pool
from grim_jax.spec import ATARI, Spec


class AtariState(NamedTuple):
    pool: Array
    stack: Array
    lives: Array
    done: Array


@dataclass(frozen=True)
class AtariEnv:
    """An `Env`. Frames are stacked and lives counted here, so both back ends follow one rule.

    A state can be stepped only once: the emulators behind it move on.
    """

    game: str
    config: EnvConfig
    spec: Spec = ATARI

    @property
    def distinct_actions(self) -> tuple[int, ...]:
        return cartridge(self.game).distinct_actions

    def reset(self, key: Array, n: int) -> tuple[AtariState, TimeStep]:
        seeds = jax.random.randint(key, (n,), 0, 2**31 - 1)
        devices = max(1, jax.sharding.get_abstract_mesh().size)
        out = _on_host(partial(open_pool, self.game, self.config, among=devices))(seeds)
        timestep = opening(jnp.repeat(out.frame[..., None], self.spec.history, axis=-1))
        return AtariState(out.pool, timestep.observation, out.lives, timestep.done), timestep

    def once_started(self) -> "AtariEnv":
        """All that `step` needs, so that one compiled program steps every game on any emulator."""
        return AtariEnv("", EnvConfig(life_loss=self.config.life_loss))

    def step(self, state: AtariState, key: Array, action: Array) -> tuple[AtariState, TimeStep]:
        out = _on_host(step_pool)(state.pool, action)
        first, frame = state.done, out.frame[..., None]
        stack = jnp.concatenate([state.stack[..., 1:], frame], axis=-1)
        stack = jnp.where(first[:, None, None, None], frame, stack)
        lost_life = (out.lives < state.lives) & ~first & self.config.life_loss
        done = out.game_over | out.out_of_time
        timestep = TimeStep(stack, out.reward, out.game_over | lost_life, done, first)
        return AtariState(out.pool, stack, out.lives, done), timestep


def _on_host(function: Callable[..., Output]) -> Callable[..., Output]:
    """`function` as a callback that, under `vmap`, is called once with the rows of all seeds."""

    @jax.custom_batching.custom_vmap
    def call(*columns: Array) -> Output:
        def rows(dtype: str, *shape: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((len(columns[0]), *shape), dtype)

        shapes = Output(
            pool=rows("int32"),
            frame=rows("uint8", *ATARI.shape[:2]),
            reward=rows("float32"),
            game_over=rows("bool"),
            out_of_time=rows("bool"),
            lives=rows("int32"),
        )
        return io_callback(function, shapes, *columns)

    @call.def_vmap
    def over_seeds(seeds: int, _: Any, *columns: Array) -> tuple[Output, Output]:
        out = call(*(jnp.broadcast_to(c, (seeds, c.shape[-1])).ravel() for c in columns))
        out = jax.tree.map(lambda x: x.reshape(seeds, -1, *x.shape[1:]), out)
        return out, jax.tree.map(lambda _: True, out)

    return call
