"""The least time that a stage could take: its arithmetic at the best rate, plus its games alone."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from grim_jax.agents.config import EvalConfig
from grim_jax.agents.evaluation import Evaluation
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.envs.host import HostEnv

_square = jax.jit(lambda a: a @ a)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def product_rate() -> float:
    """Float32 operations per second in a large matrix product, at the best of three."""
    a = jnp.ones((2048, 2048))
    return 2 * 2048**3 / min(seconds(lambda: _square(a)) for _ in range(3))


def arithmetic(jaxpr: Any, updates: float) -> float:
    """Operations in products and convolutions. A loop of unknown length runs `updates` times."""
    total = 0.0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        arrays = [variable.aval for variable in (*equation.invars, *equation.outvars)]
        if name == "dot_general":
            summed = params["dimension_numbers"][0][0]
            total += 2 * arrays[2].size * math.prod(arrays[0].shape[i] for i in summed)
        elif name == "grim_jax_convolution":
            order = [*sorted({"k", "x", "y"} - {params["wanted"]}), params["wanted"]]
            total += (
                2 * arrays[order.index("y")].size * math.prod(arrays[order.index("k")].shape[:3])
            )
        times = updates if name == "while" else params.get("length", 1)
        total += times * sum(arithmetic(inner, updates) for inner in jaxprs_in_params(params))
    return total


def stage_limit(driver: Driver) -> Callable[[], float]:
    """A function that measures the most steps per second that the driver's stage could reach."""
    stage, seeds = driver.stage, driver.layout.seeds
    one = jax.eval_shape(
        lambda tree: jax.tree.map(lambda x: x[0], tree), (driver.state, driver.inputs, driver.keys)
    )
    period = getattr(getattr(stage, "config", None), "update_period", 1)
    operations = arithmetic(jax.make_jaxpr(stage.step)(*one, 0).jaxpr, stage.stride / period)
    if not hasattr(stage, "env"):
        return lambda: stage.stride * product_rate() / operations
    envs = stage.config.episodes if isinstance(stage, Evaluation) else stage.config.envs
    play, steps = _games_alone(stage.env, envs, seeds), max(envs, stage.stride)
    return lambda: 1 / (operations / steps / product_rate() + seconds(play) / (100 * envs * seeds))


def _games_alone(env: Any, envs: int, seeds: int) -> Callable[[], Any]:
    """A function that takes 100 random steps in each game."""
    if isinstance(env, HostEnv):
        pool = env.opener(np.arange(envs * seeds), min(envs * seeds, os.cpu_count()), False)
        pool.reset()
        actions = np.random.default_rng(0).integers(18, size=(100, envs * seeds), dtype=np.int32)
        return lambda: [pool.step(row) for row in actions]
    stage = Evaluation(replace(EvalConfig(), episodes=envs), env)
    driver = Driver(stage, stage_keys(range(seeds), "games"), None)
    driver.advance(1)
    return lambda: driver.advance(driver.iteration + 100)
