"""Games that run outside JAX, inside compiled code: one callback steps those of every seed."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import io_callback

from grim_jax.envs.base import TimeStep, opening
from grim_jax.spec import Spec
from grim_jax.stage import PyTree


class Output(NamedTuple):
    """One row per game."""

    frame: PyTree
    reward: PyTree
    game_over: PyTree
    out_of_time: PyTree
    lives: PyTree


class Pool(Protocol):
    """Copies of a game, with next-step reset. It runs inside callbacks, so it uses NumPy alone."""

    def reset(self) -> Output: ...

    def step(self, actions: np.ndarray) -> Output: ...


Opener = Callable[[np.ndarray, int, bool], Pool]
"""Given a seed for each game, how many threads to use, and whether only first episodes count.

It is hashable.
"""

Callback = Callable[..., tuple[int, Sequence[np.ndarray]]]
"""It returns a pool's id, and its `Output` if there is one."""

_pools: dict[int, Pool] = {}
_begun: dict[int, Future[Output]] = {}
_helpers = ThreadPoolExecutor()
_ids = itertools.count()
_failures: list[Exception] = []


class HostState(NamedTuple):
    pool: Array
    """The pool's id. Passing it from each call to the next keeps compiled calls in order."""
    stack: Array
    lives: Array
    done: Array


@dataclass(frozen=True)
class HostEnv:
    """An `Env`. Frames are stacked and lives counted here, so every pool follows one rule.

    A state can be stepped only once: the games behind it move on.
    """

    opener: Opener | None
    spec: Spec
    distinct_actions: tuple[int, ...]
    life_loss: bool = False
    once: bool = False
    resumable = False

    def reset(self, key: Array, n: int) -> tuple[HostState, TimeStep]:
        assert self.opener is not None
        seeds = jax.random.randint(key, (n,), 0, 2**31 - 1)
        devices = max(1, jax.sharding.get_abstract_mesh().size)
        pool, out = self._on_host(partial(_open, self.opener, self.once, devices))(seeds)
        stack = jnp.repeat(out.frame[..., None], self.spec.history, axis=-1)
        timestep = opening(stack.reshape(n, *self.spec.shape))
        return HostState(pool, timestep.observation, out.lives, timestep.done), timestep

    def begin(self, state: HostState, action: Array) -> HostState:
        """Start the step on another thread. `step` then waits for it."""
        return state._replace(pool=self._on_host(_begin, outputs=False)(state.pool, action)[0])

    def step(self, state: HostState, key: Array, action: Array) -> tuple[HostState, TimeStep]:
        pool, out = self._on_host(_step)(state.pool, action)
        first, stack = state.done, out.frame
        if self.spec.history > 1:
            stack = jnp.concatenate([state.stack[..., 1:], out.frame[..., None]], axis=-1)
            stack = jnp.where(first[:, None, None, None], out.frame[..., None], stack)
        lost_life = (out.lives < state.lives) & ~first & self.life_loss
        done = out.game_over | out.out_of_time
        timestep = TimeStep(stack, out.reward, out.game_over | lost_life, done, first)
        return HostState(pool, stack, out.lives, done), timestep

    def once_started(self) -> Self:
        return replace(self, opener=None, distinct_actions=(), once=False)

    def for_one_episode(self) -> Self:
        return replace(self, once=True)

    def unpadded(self) -> Self:
        return self

    def _on_host(self, function: Callback, outputs: bool = True) -> Callable[..., PyTree]:
        """`function` as a callback that, under `vmap`, is called once with all seeds' rows."""
        frame = self.spec.shape[:-1] if self.spec.history > 1 else self.spec.shape
        dtypes = ("int32", self.spec.dtype, "float32", "bool", "bool", "int32")
        sizes = (1, math.prod(frame), 1, 1, 1, 1) if outputs else (1,)

        @jax.custom_batching.custom_vmap
        def call(*columns: Array) -> tuple[Array, Output | None]:
            # The results are flat, as a callback whose results differ in rank fails on TPU.
            n = len(columns[0])
            flat = [jax.ShapeDtypeStruct((n * s,), d) for s, d in zip(sizes, dtypes, strict=False)]
            pool, *out = io_callback(partial(_guarded, function, flat), flat, *columns)
            return pool, Output(out[0].reshape(n, *frame), *out[1:]) if out else None

        @call.def_vmap
        def over_seeds(seeds: int, _: object, *columns: Array) -> tuple[PyTree, PyTree]:
            out = call(*(jnp.broadcast_to(c, (seeds, c.shape[-1])).ravel() for c in columns))
            out = jax.tree.map(lambda x: x.reshape(seeds, -1, *x.shape[1:]), out)
            return out, jax.tree.map(lambda _: True, out)

        return call


def raise_failure() -> None:
    """Raise what a game raised in a callback. Call it once compiled code has returned."""
    if _failures:
        error = _failures[0]
        _failures.clear()
        raise error


@contextmanager
def closing_pools() -> Iterator[None]:
    """Free, on leaving, the pools that were opened inside."""
    before = set(_pools)
    try:
        yield
    finally:
        for pool in set(_pools) - before:
            del _pools[pool]
            _begun.pop(pool, None)


def _open(opener: Opener, once: bool, among: int, seeds: np.ndarray) -> tuple[int, Output]:
    """A game depends on its seed alone, not on its row. `among` pools share the cores."""
    pool, threads = next(_ids), min(len(seeds), max(1, _cores() // among))
    _pools[pool] = opener(seeds, threads, once)
    return pool, _pools[pool].reset()


def _begin(pools: np.ndarray, actions: np.ndarray) -> tuple[int, tuple[()]]:
    pool = int(pools[0])
    _begun[pool] = _helpers.submit(_pools[pool].step, actions.copy())
    return pool, ()


def _step(pools: np.ndarray, actions: np.ndarray) -> tuple[int, Output]:
    pool = int(pools[0])
    return pool, _begun.pop(pool).result() if pool in _begun else _pools[pool].step(actions)


def _guarded(
    function: Callback, flat: list[jax.ShapeDtypeStruct], *columns: Array
) -> list[np.ndarray]:
    """After a failure, zeros. An exception that reached XLA would lose its type and its line."""
    if not _failures:
        try:
            pool, out = function(*map(np.asarray, columns))
            results = zip([np.full(flat[0].shape, pool), *out], flat, strict=True)
            return [np.array(x, like.dtype).reshape(like.shape) for x, like in results]
        except Exception as error:
            _failures.append(error)
    return [np.zeros(like.shape, like.dtype) for like in flat]


def _cores() -> int:
    """Those that this process may use, which on a cluster are fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
