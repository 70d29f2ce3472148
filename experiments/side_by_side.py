"""Train a run's independent stages in several processes. One stage leaves a GPU mostly idle."""

import multiprocessing
import os
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from pathlib import Path
from threading import Lock

import grim_jax
from grim_jax.config.schema import Config
from grim_jax.engine.compiling import keep_freed_memory, keep_programs, pinned
from grim_jax.engine.devices import layout
from grim_jax.execution.growth import describe
from grim_jax.execution.runner import prepare, train_batch
from grim_jax.execution.schedule import Batch
from grim_jax.pipeline.user_code import Code
from grim_jax.reporting.terminal import Terminal
from grim_jax.storage.locks import locked

CORES = len(os.sched_getaffinity(0))
PLAYING = Lock()
"""Threads take turns to play: one that ends a game closes every emulator opened since it began."""


def workers() -> Executor:
    """A process for each core. Call it before JAX computes anything."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Or the first would take the GPU.
    return ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"), _set_up)


def run(config: Config, out: Path, pool: Executor) -> grim_jax.Run:
    """As `grim_jax.run`, for methods that are made of settings alone."""
    with locked(out):
        prepared = prepare(config, out, Code())
        prepared.folder.store.tidy()
        describe(prepared.folder, *prepared.whole)
        prepared.folder.note_devices(layout(len(config.seeds)).mesh.devices)
        prepared.folder.save_manifest()
        waiting, running = prepared.work(), dict[Future[None], Batch]()
        while waiting or running:
            unfinished = {batch.node.key for batch in [*waiting, *running.values()]}
            for batch in list(waiting):
                if unfinished.isdisjoint(parent.key for parent in batch.node.parents.values()):
                    waiting.remove(batch)
                    running[pool.submit(_train, config, out, batch.node.key, batch.seeds)] = batch
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                future.result()
                print(f"{out}: {running.pop(future).label}", flush=True)
    with PLAYING:  # The report plays, for its real states.
        return grim_jax.run(config, out, quiet=True)


def _set_up() -> None:
    keep_freed_memory()
    keep_programs()


@pinned()
def _train(config: Config, out: Path, key: str, seeds: list[int]) -> None:
    prepared = prepare(config, out, Code())
    (batch,) = (b for b in prepared.work() if (b.node.key, b.seeds) == (key, seeds))
    with Terminal(quiet=True) as terminal:
        train_batch(prepared.folder, batch, terminal)
