"""Our DQN under the protocol of the Elephant's authors: their first weights, and their score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import grim_jax
from grim_jax.agents.dqn import DQN, DQNState
from grim_jax.agents.replay import Replay
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.envs.classic import PHYSICS, ClassicControl
from grim_jax.envs.compiled import CompiledEnv
from grim_jax.networks.config import NetworkConfig
from grim_jax.spec import CLASSIC, Spec
from grim_jax.stage import Metrics, Params

TASKS = {  # Steps, time limit, inputs, and the ReLU width that matches Elephant's weight count.
    "MountainCar-v0": (50_000, 1000, 2, 1700),
    "Acrobot-v1": (30_000, 500, 6, 1400),
}
SHORTEST_EPISODE = 40  # Neither task can be solved in fewer steps.


class UniformStart(NetworkConfig):
    """Every layer's weights start uniform on +-1 / sqrt(fan-in), as the Elephant layer's do."""

    def init(self, key: Array, spec: Spec) -> Params:
        params = super().init(key, spec)
        draw = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        for i, layer in enumerate(params.values()):
            if "kernel" in layer:
                layer["kernel"] = draw(jax.random.fold_in(key, i), layer["kernel"].shape)
        return params


class Trial(NamedTuple):
    """These are inputs, so that one program serves the whole grid."""

    buffer: Array
    rate: Array


class Newest(Replay):
    """It draws as a replay of `size` steps would."""

    size: Array

    def draw(self, key: Array, n: int, newest: Array | int, first: int = 0) -> tuple[Array, Array]:
        return super().draw(key, n, newest, jnp.maximum(first, newest - self.size + 1))


class LoggedState(NamedTuple):
    dqn: DQNState
    returns: Array
    episodes: Array


@dataclass(frozen=True)
class Logged:
    """DQN that keeps each episode's return."""

    dqn: DQN
    steps: int
    stride: int = 1

    def init(self, key: Array, trial: Trial) -> LoggedState:
        state = self.dqn.init(key, None)
        state = state._replace(replay=Newest(**vars(state.replay), size=trial.buffer))
        return LoggedState(state, jnp.zeros(self.steps // SHORTEST_EPISODE), jnp.int32(0))

    def step(
        self, state: LoggedState, trial: Trial, key: Array, iteration: Array
    ) -> tuple[LoggedState, Metrics]:
        inner, metrics = at_rate(self.dqn, trial.rate).step(state.dqn, None, key, iteration)
        total, ended = metrics["return"]
        returns = state.returns.at[state.episodes].set(total)
        return LoggedState(inner, returns, state.episodes + ended.astype(int)), metrics


def at_rate(dqn: DQN, rate: Array) -> DQN:
    return replace(dqn, config=replace(dqn.config, learning_rate=rate))


def learner(task: str, network: str, buffer: int) -> DQN:
    steps, time_limit, inputs, width = TASKS[task]
    changes = {
        "elephant": {},
        "relu": {"activation": "relu", "hidden": [width]},
        "relu-control": {"activation": "relu", "layer_norm": "dense", "spaced_biases": True},
    }
    teacher = {"steps": steps, "replay_size": buffer, "network": changes[network]}
    config = grim_jax.preset("classic", teacher=teacher).teacher
    # Unpadded observations, so that the first layer's fan-in is the authors'.
    game = ClassicControl(PHYSICS[task], spec=replace(CLASSIC, shape=(inputs,)))
    return DQN(config, CompiledEnv(game, time_limit), config.network)


def scores(task: str, network: str, runs: Sequence[tuple[int, float, int]]) -> list[float]:
    """For each (buffer, rate, seed), the mean return over the last tenth of the episodes."""
    buffers, rates, seeds = zip(*runs, strict=True)
    dqn = learner(task, network, max(buffers))
    dqn = replace(dqn, network=UniformStart(**vars(dqn.network)))
    trials = Trial(jnp.array(buffers), jnp.array(rates))
    driver = Driver(Logged(dqn, dqn.steps), stage_keys(seeds, f"teacher {task}"), trials)
    end = driver.finish()
    played = zip(*driver.layout.gather((end.returns, end.episodes)), strict=True)
    return [float(np.mean(returns[n - n // 10 : n])) for returns, n in played]
