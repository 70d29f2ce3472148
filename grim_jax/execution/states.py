"""States of a game, as a policy meets them."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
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
from grim_jax.execution.rescoring import family_for, policy_on, task_for
from grim_jax.pipeline.methods import own_networks
from grim_jax.pipeline.user_code import Code
from grim_jax.policy import Policy
from grim_jax.storage.folder import Finished, Folder
from grim_jax.storage.records import Kind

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


class Boundary(NamedTuple):
    ltm: Finished
    policy: Policy
    states: Array
    key: tuple[object, ...]
    """The same for methods that share these weights and states."""


def boundaries(folder: Folder, n: int, code: Code) -> Iterator[Boundary]:
    """Each stored LTM, with n states of each of the run's games in order. Teachers collect them.

    For a game whose teacher an agent file left behind, that agent does.
    """
    folder.require_whole()
    family, own = family_for(folder.spec, folder.tasks, code.families), own_networks(code.methods)
    stages = {(s.method, s.seed, s.kind, s.task): s for s in folder.finished()}
    ltms = [s for s in stages.values() if s.kind == Kind.LTM and s.record.bytes]
    by_key = {(s.key, s.seed): s for s in stages.values()}

    @cache
    def states_of(key: str, seed: int, task: str) -> Array:
        player = by_key[key, seed]
        rules = folder.method_config(player.method).env
        return states_under(rules, family, policy_on(folder, player, task, own), task, n, seed)

    for ltm in ltms:
        first = next(s for s in ltms if s[:2] == ltm[:2])
        found = (stages.get((ltm.method, ltm.seed, Kind.TEACHER, task)) for task in folder.tasks)
        if len(teachers := list(filter(None, found))) == len(folder.tasks):
            keys = [(t if t.record.bytes else first).key for t in teachers]
            games = [states_of(k, ltm.seed, t) for k, t in zip(keys, folder.tasks, strict=True)]
            key = ltm.key, ltm.seed, *keys
            yield Boundary(ltm, folder.policy(ltm, own), jnp.concatenate(games), key)


def states_under(
    rules: EnvConfig, family: Family, policy: Policy, task: str, n: int, seed: int
) -> Array:
    keys = stage_keys([seed], f"collect {task}")
    stage = Collection(family.make(game_of(task), rules), max(n, MIN_STEPS))
    with closing_pools():
        collected = Driver(stage, keys, jax.tree.map(lambda x: x[None], policy)).finish()
    return jax.jit(jax.vmap(lambda one, key: one.take(key, n)))(collected, keys)[0]
