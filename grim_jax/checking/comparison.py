"""Compare the first steps of each stage with a CPU's, in a process of its own, and time it."""

import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from grim_jax.agents.evaluation import Evaluation
from grim_jax.agents.pqn import PQN
from grim_jax.checking.stages import Specimens, copies
from grim_jax.config.files import preset
from grim_jax.config.schema import Config
from grim_jax.engine.compiling import keep_programs, pinned
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.envs.host import closing_pools
from grim_jax.stage import PyTree, Stage

STAGES = {
    **{
        f"minatar-{kind}": "quickstart"
        for kind in ("dqn", "pqn", "ltm", "gan", "tiles", "evaluation")
    },
    "atari-dqn": "paper",
    "atari-gan": "atari-cpu",
    **{
        f"atari-{kind}": "atari10"
        for kind in ("pqn", "ltm", "tiles", "pool", "fisher", "evaluation")
    },
}
"""The preset whose networks and batches each has."""
TOLERANCE = {"float32": 0.05, "bfloat16": 0.2}
"""On a GPU, float32 products keep 10 bits of each operand, and Adam's first steps amplify that."""
ITERATIONS = 3
SECONDS = 1.0


class Row(NamedTuple):
    stage: str
    seeds: int
    error: float
    """The first seed's largest difference from the CPU's values, over the largest of those."""
    agrees: bool
    steps_per_second: float
    """Of all seeds together."""


def compared(stages: Sequence[str], seeds: Sequence[int], precision: str) -> Iterator[Row]:
    """The CPU always has one seed, in float32."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _use_the_cpu) as cpu:
        for name in stages:
            expected = cpu.submit(_expected, name)
            # The batches compile side by side, and are timed one at a time.
            with closing_pools(), ThreadPoolExecutor() as threads:
                stage = _prepared(name, precision)
                started = list(threads.map(partial(_started, *stage), seeds))
                wanted = expected.result()
                for count, (driver, values) in zip(seeds, started, strict=True):
                    error = float(np.abs(values - wanted).max() / np.abs(wanted).max())
                    yield Row(name, count, error, error <= TOLERANCE[precision], _rate(driver))


def _sized(name: str, precision: str) -> Config:
    """With small replays and pools, and random play, so that rounding changes no action."""
    return preset(STAGES[name]).override(
        teacher={
            "learning_starts": 0,
            "replay_size": 4000,
            "final_epsilon": 1,
            "precision": precision,
        },
        ltm={"replay_size": 4000, "pool_size": 1000, "epsilon": 1, "precision": precision},
        generator={
            "states": 500,
            "precision": precision,
            "kind": "gan" if "gan" in name else "tiles",
        },
        eval={"epsilon": 1},
    )


def _prepared(name: str, precision: str) -> tuple[Stage[PyTree, PyTree], PyTree]:
    return _specimens(_sized(name, precision)).prepared(name.partition("-")[2], 1)


def _started(
    stage: Stage[PyTree, PyTree], inputs: PyTree, seeds: int
) -> tuple[Driver[PyTree], np.ndarray]:
    with pinned():
        driver = Driver(stage, stage_keys(range(seeds), "check"), copies(inputs, seeds))
        return driver, _values(driver)


_specimens = cache(Specimens)


def _values(driver: Driver[PyTree]) -> np.ndarray:
    """The first seed's losses. For a stage that logs none, the mean size of each of its arrays."""
    count = 1 if isinstance(driver.stage, PQN) else ITERATIONS  # A rollout has many updates.
    logged = [driver.advance(i + 1) for i in range(count)]
    if losses := [each[name][0, 0] for each in logged for name in sorted(each.keys() - {"return"})]:
        return np.array(losses)
    state = driver.state
    arrays = state.actor.observation if isinstance(driver.stage, Evaluation) else state
    sizes = [jnp.abs(x[0].astype(float)).mean() for x in jax.tree.leaves(arrays)]
    return np.array(sizes, float)


def _rate(driver: Driver[PyTree]) -> float:
    stage, first, start = driver.stage, driver.iteration, time.perf_counter()
    while (seconds := time.perf_counter() - start) < SECONDS:
        driver.advance(2 * driver.iteration - first + 1)
    stride = stage.config.episodes if isinstance(stage, Evaluation) else stage.stride
    return (driver.iteration - first) * stride * driver.layout.seeds / seconds


def _use_the_cpu() -> None:
    jax.config.update("jax_platforms", "cpu")
    keep_programs()


def _expected(name: str) -> np.ndarray:
    with pinned(), closing_pools():
        return _started(*_prepared(name, "float32"), 1)[1]
