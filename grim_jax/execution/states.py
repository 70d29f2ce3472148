"""States of a game, as a policy meets them."""

from collections.abc import Sequence

import jax
from jax import Array

from grim_jax.agents.collection import Collection
from grim_jax.config.files import base_preset
from grim_jax.engine.compiling import pinned
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.envs.base import Family
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.host import closing_pools
from grim_jax.envs.tasks import game_of
from grim_jax.errors import InputError
from grim_jax.execution.rescoring import family_for, task_for
from grim_jax.policy import Policy

MIN_STEPS = 2000
"""A few states are picked from this many, so that they are not all from a game's opening."""


@pinned()
def collect_states(
    policy: Policy, task: str, n: int, seed: int = 0, *, families: Sequence[Family] = ()
) -> Array:
    """n observations of `task`, in random order, as `policy` plays it at epsilon 0.1."""
    task = task_for(policy.spec, task, families)
    family = family_for(policy.spec, [task], families)
    if n < 1:
        raise InputError(f"n must be at least 1, not {n}")
    return states_under(base_preset(policy.spec.family).env, family, policy, task, n, seed)


def states_under(
    rules: EnvConfig, family: Family, policy: Policy, task: str, n: int, seed: int
) -> Array:
    keys = stage_keys([seed], f"collect {task}")
    stage = Collection(family.make(game_of(task), rules), max(n, MIN_STEPS))
    with closing_pools():
        collected = Driver(stage, keys, jax.tree.map(lambda x: x[None], policy)).finish()
    return jax.jit(jax.vmap(lambda one, key: one.take(key, n)))(collected, keys)[0]
