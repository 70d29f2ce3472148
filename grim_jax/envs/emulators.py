"""Pools of Atari emulators on the host. This runs inside callbacks, so it uses NumPy alone."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from grim_jax.envs.config import EnvConfig


class Output(NamedTuple):
    """One row per emulator."""

    pool: Any
    """The pool's id. Passing it from each call to the next keeps compiled calls in order."""
    frame: Any
    reward: Any
    game_over: Any
    out_of_time: Any
    lives: Any


_pools: dict[int, Any] = {}
_ids = itertools.count()


def open_pool(game: str, config: EnvConfig, seeds: np.ndarray, among: int = 1) -> Output:
    """Start one emulator per seed. Its games depend on that seed alone, not on its row.

    Args:
        among: How many pools, one per device, share the cores.
    """
    start = _start_envpool if config.backend == "envpool" else _start_ale
    pool, threads = next(_ids), min(len(seeds), max(1, _cores() // among))
    _pools[pool], (frames, info) = start(game, config, np.asarray(seeds), threads)
    zeros = np.zeros(len(seeds))
    return _output(pool, frames, zeros, zeros, zeros, info["lives"])


def step_pool(pools: np.ndarray, actions: np.ndarray) -> Output:
    pool = int(np.asarray(pools)[0])
    # Neither emulator checks actions: one reads out of bounds and the other hangs.
    frames, reward, ended, cut, info = _pools[pool].step(np.asarray(actions).clip(0, 17))
    # When the game and the time end together, envpool reports the ending only in `info`.
    return _output(pool, frames, reward, info.get("terminated", ended), cut, info["lives"])


@contextmanager
def closing_pools() -> Iterator[None]:
    """Free, on leaving, the pools that were opened inside."""
    before = set(_pools)
    try:
        yield
    finally:
        for pool in set(_pools) - before:
            del _pools[pool]


def _output(pool: int, frames: Any, reward: Any, ended: Any, cut: Any, lives: Any) -> Output:
    return Output(
        np.full(len(frames), pool, np.int32),
        frames[:, -1].copy(),
        reward.astype(np.float32),
        ended.astype(bool),
        cut.astype(bool),
        lives.astype(np.int32),
    )


def _cores() -> int:
    """Those that this process may use, which on a cluster are fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _start_envpool(
    game: str, config: EnvConfig, seeds: np.ndarray, threads: int
) -> tuple[Any, Any]:
    import envpool

    pool = envpool.make(
        "".join(word.capitalize() for word in game.split("_")) + "-v5",
        env_type="gymnasium",
        num_envs=len(seeds),
        num_threads=threads,
        env_seed=seeds.tolist(),
        stack_num=1,
        full_action_space=True,
        noop_max=config.noop_max,
        use_fire_reset=config.fire != "never",
        repeat_action_probability=config.sticky_actions,
        max_episode_steps=config.time_limit,
    )
    return pool, pool.reset()


def _start_ale(game: str, config: EnvConfig, seeds: np.ndarray, threads: int) -> tuple[Any, Any]:
    from ale_py import ALEInterface, LoggerMode
    from ale_py.vector_env import AtariVectorEnv

    ALEInterface.setLoggerMode(LoggerMode.Error)
    pool = AtariVectorEnv(
        game,
        num_envs=len(seeds),
        num_threads=threads,
        stack_num=1,
        full_action_space=True,
        noop_max=config.noop_max,
        use_fire_reset=config.fire != "never",
        repeat_action_probability=config.sticky_actions,
        max_num_frames_per_episode=4 * config.time_limit,
        reward_clipping=False,
    )
    return pool, pool.reset(seed=seeds)
