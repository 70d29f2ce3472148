"""Run any stage for a batch of seeds, in compiled chunks."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.agents.acting import start
from grim_jax.engine import interrupts
from grim_jax.engine.compiling import Shape, program
from grim_jax.engine.devices import layout, on_each_device
from grim_jax.engine.tracing import with_floats, without_floats
from grim_jax.envs.host import raise_failure
from grim_jax.stage import Metrics, PyTree, Stage, iterations

MAX_CHUNK_STEPS = 4096
"""Short enough that Ctrl-C is prompt and that float32 sums within a chunk stay accurate."""

Totals = dict[str, np.ndarray]
"""Each metric's total and weight in float64, with shape (2, seeds)."""

OnProgress = Callable[[int, Totals], None]
"""Told, after each chunk, the steps done so far and that chunk's metrics."""


def stage_keys(seeds: Sequence[int], name: str) -> Array:
    """One key per seed, which depends on the seed and the name alone."""
    salt = np.uint32(zlib.crc32(name.encode()))
    return jnp.stack([jax.random.fold_in(jax.random.key(seed), salt) for seed in seeds])


class Driver[State]:
    """A stage in progress. The first axis of `keys`, `inputs` and `state` is the layout's rows."""

    def __init__[Inputs](
        self,
        stage: Stage[State, Inputs],
        keys: Array,
        inputs: Inputs,
        on_progress: OnProgress = lambda steps, totals: None,
    ) -> None:
        self.stage, self.on_progress, self.layout = stage, on_progress, layout(len(keys))
        self.keys, self.inputs = self.layout.spread((keys, inputs))
        self.iteration = 0
        self.length = iterations(stage.steps, stage.stride)
        self.chunk = max(1, min(self.length // 100, MAX_CHUNK_STEPS // stage.stride))
        with interrupts.held():
            state = _init(*self._compiled_as(stage), self.keys, self.inputs)
            self.state: State = _awaited(state)
        self._program = self._compiled_as(_for_any_game(stage))

    def advance(self, until: int) -> Totals:
        """Run up to that iteration. How the way there is cut into chunks changes no state."""
        totals: Totals = {}
        while self.iteration < until:
            stop = min(self.iteration + self.chunk, until)
            with interrupts.held():
                interrupts.check()
                self.state, metrics = _awaited(
                    _chunk(*self._program, self.state, self.inputs, self.keys, self.iteration, stop)
                )
                self.iteration = stop
            metrics = self.layout.gather(metrics)
            chunk = {name: np.array(mean, np.float64) for name, mean in metrics.items()}
            add_totals(totals, chunk)
            self.on_progress(stop * self.stage.stride, chunk)
        return totals

    def finish(self) -> State:
        """Run to the end, and return the final state."""
        self.advance(self.length)
        return self.state

    def resume(self, state: State, iteration: int) -> None:
        """Go on from a saved state. Games on the host cannot be saved, so they start afresh."""
        del self.state  # Or three copies would be held at once.
        self.state, self.iteration = self.layout.spread(state), iteration
        if hasattr(self.stage, "env") and not self.stage.env.resumable:
            with interrupts.held():
                shape = Shape(self.stage, self.layout.mesh)
                restarted = _restart(shape, self.state, self.keys, iteration)
                self.state = _awaited(restarted)

    def _compiled_as(self, stage: Stage) -> tuple[Shape, list[float]]:
        shell, numbers = without_floats(stage)
        return Shape(shell, self.layout.mesh), numbers


def add_totals(totals: Totals, more: Totals) -> None:
    for name, value in more.items():
        totals[name] = totals.get(name, 0) + value


def _awaited(results: PyTree) -> PyTree:
    jax.block_until_ready(results)
    raise_failure()
    return results


def _for_any_game(stage: PyTree) -> Stage:
    return replace(stage, env=stage.env.once_started()) if hasattr(stage, "env") else stage


@program()
def _init(shape: Shape, numbers: list[float], keys: Array, inputs: PyTree) -> PyTree:
    def init(numbers: list[float], keys: Array, inputs: PyTree) -> PyTree:
        stage = with_floats(shape.stage, numbers)
        state = jax.vmap(lambda key, x: stage.init(jax.random.split(key)[0], x))(keys, inputs)
        # A weakly typed leaf would change type in the first chunk, and so compile a second time.
        return jax.tree.map(lambda x: x.astype(x.dtype) if x.weak_type else x, state)

    return on_each_device(init, shape.mesh, numbers)(keys, inputs)


@program(donate=(2,))
def _chunk(
    shape: Shape,
    numbers: list[float],
    state: PyTree,
    inputs: PyTree,
    keys: Array,
    first: Array,
    stop: Array,
) -> tuple[PyTree, Metrics]:
    shared = numbers, jnp.int32(first), jnp.int32(stop)
    return on_each_device(partial(_iterate, shape.stage), shape.mesh, shared)(state, inputs, keys)


def _iterate(
    shell: Stage, shared: PyTree, state: PyTree, inputs: PyTree, keys: Array
) -> tuple[PyTree, Metrics]:
    numbers, first, stop = shared
    stage = with_floats(shell, numbers)

    @jax.jit  # So that `eval_shape` and the loop share one trace.
    @partial(jax.vmap, in_axes=(0, 0, 0, None))
    def step(state: PyTree, inputs: PyTree, key: Array, iteration: Array) -> tuple[PyTree, Metrics]:
        return stage.step(state, inputs, jax.random.fold_in(key, iteration), iteration)

    def body(iteration: Array, carry: tuple[PyTree, Metrics]) -> tuple[PyTree, Metrics]:
        state, metrics = step(carry[0], inputs, keys, iteration)
        return state, jax.tree.map(jnp.add, carry[1], metrics)

    keys = jax.vmap(jax.random.split)(keys)[:, 1]
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, state, inputs, keys, first)[1])
    return jax.lax.fori_loop(first, stop, body, (state, zeros))


@program(donate=(1,))
def _restart(shape: Shape, state: PyTree, keys: Array, iteration: Array) -> PyTree:
    stage, mesh = shape

    @partial(jax.vmap, in_axes=(None, 0, 0))
    def restart(iteration: Array, state: PyTree, key: Array) -> PyTree:
        key = jax.random.fold_in(jax.random.split(key, 3)[2], iteration)  # Unused until now.
        return stage.with_actor(state, start(stage.env, key, stage.config.envs), iteration)

    return on_each_device(restart, mesh, iteration)(state, keys)
