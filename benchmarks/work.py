"""The work that is timed: each stage as a run builds it, with untrained networks as its inputs."""

from typing import Any

import jax
import jax.numpy as jnp

import grim_jax
from grim_jax import settings
from grim_jax.agents.collection import Collection
from grim_jax.agents.dqn import DQN
from grim_jax.agents.evaluation import Evaluation
from grim_jax.agents.pqn import PQN
from grim_jax.consolidation.ltm import Consolidate, ConsolidateInputs
from grim_jax.consolidation.objectives import SquaredError
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.envs.families import make_env
from grim_jax.generators.noise import Noise
from grim_jax.generators.stages import Draw, DrawInputs, Imagine, ImagineInputs
from grim_jax.networks.trainee import Trainee
from grim_jax.policy import fresh_policy

PAPER = grim_jax.preset("paper").override(
    teacher={"learning_starts": 0, "epsilon_steps": 1, "replay_size": 20_000},
    ltm={"replay_size": 4000, "pool_size": 4000},
    generator={"states": 1000},
)
QUICKSTART = grim_jax.preset("quickstart")
AS_REJAX = QUICKSTART.override(
    env={"sticky_actions": 0, "time_limit": 1000},
    teacher={
        "algorithm": "dqn",
        "steps": 96_000,
        "envs": 32,
        "update_period": 32,
        "replay_size": 10_000,
        "batch_size": 64,
        "optimiser": "adam",
        "schedule": "constant",
        "epsilon_steps": 24_000,
        "network": {"channels": [], "kernels": [], "strides": [], "hidden": [64, 64]},
        "network.layer_norm": "none",
    },
    eval={"epsilon": 0.005, "max_steps": 1000},
)
"""rejax's own network, game rules and evaluation. Its sampling slows as the replay grows."""
SLIM = grim_jax.preset("atari-cpu").override(
    ltm={"steps": 64_000},
    generator={"states": 1000, "steps": 12_000, "background": True, "sparse": False},
)
CONFIGS = {"atari": PAPER, "slim": SLIM, "minatar": QUICKSTART, "rejax": AS_REJAX}


def stage_and_inputs(config: Any, kind: str, seeds: int) -> tuple[Any, Any]:
    env, spec, keys = make_env(config.tasks[0], config.env), config.spec, keys_for(seeds)
    if kind in ("dqn", "pqn"):
        trainee = Trainee(config.teacher.network, spec)
        return {"dqn": DQN, "pqn": PQN}[kind](config.teacher, env.unpadded(), trainee), None
    policy = jax.jit(jax.vmap(lambda key: fresh_policy(config.ltm.network, spec, key)))(keys)
    if kind == "evaluation":
        return Evaluation(config.eval, env), policy
    if kind == "ltm":
        pool = Driver(Draw(Noise(), spec, config.ltm.pool_size), keys, DrawInputs({}, policy))
        statistics = jnp.full(seeds, 0.1), jnp.full(seeds, 0.9)
        inputs = ConsolidateInputs(policy, policy, statistics, pool.finish())
        return Consolidate(config.ltm, env, SquaredError(config.ltm.targets)), inputs
    states = Driver(Collection(env, config.generator.states), keys, policy).finish()
    gan = grim_jax.GAN(**settings.values(config.generator))
    stage = Imagine(gan, spec, 1, config.generator.steps)
    inputs = ImagineInputs(states, None, policy)
    if kind == "pool":
        return Draw(gan, spec, 1000), DrawInputs(Driver(stage, keys, inputs).state.params, policy)
    return stage, inputs


def keys_for(seeds: int) -> jax.Array:
    return stage_keys(range(seeds), "benchmark")
