"""Teachers taken from the zoo, another run or policy files, in place of training them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np

from grim_jax import settings, zoo
from grim_jax.config.schema import Config
from grim_jax.envs.cartridges import FIRE, cartridge
from grim_jax.envs.tasks import game_of
from grim_jax.errors import InputError
from grim_jax.networks.config import NetworkConfig
from grim_jax.networks.imported import ImportedNetwork
from grim_jax.pipeline.teach import Pretrained
from grim_jax.policy import load_policy
from grim_jax.spec import ATARI, Spec
from grim_jax.storage.folder import Folder


def given_teachers(config: Config, spec: Spec) -> tuple[Config, dict[str, Pretrained]]:
    """The teachers that `config.teachers` gives, by task, and the config that records them."""
    names = tuple(
        name if zoo.is_named(name) else str(Path(name).expanduser().resolve())
        for name in config.teachers
    )
    if not names:
        return config, {}
    for name in names:
        if not zoo.is_named(name) and not Path(name).exists():
            raise InputError(f"teachers: there is no run folder or policy file {name}")
    if len(names) == 1 and names[0].lower() == "zoo":
        if spec != ATARI:
            raise InputError(f"the zoo has Atari teachers alone, and none for {config.tasks[0]}")
        shipped = [task for task in config.tasks if game_of(task) in zoo.games()]
        found = {t: _from_file(zoo.PREFIX + game_of(t), t, config, spec) for t in shipped}
    elif len(names) == 1 and Path(names[0]).is_dir():
        found = _from_run(Folder.open(Path(names[0])), config, spec)
    elif len(names) == len(config.tasks):
        pairs = zip(names, config.tasks, strict=True)
        found = {task: _from_file(name, task, config, spec) for name, task in pairs}
    else:
        raise InputError(
            f"teachers must be zoo, one run folder, or {len(config.tasks)} policy files: "
            "one per game"
        )
    networks = {_trainable(teacher.network) for teacher in found.values()}
    if len(found) == len(config.tasks) and len(networks) == 1:  # A twin then has it too.
        config = replace(config, teacher=replace(config.teacher, network=networks.pop()))
    return replace(config, teachers=names), found


def unmet_needs(config: Config, given: Mapping[str, Pretrained]) -> list[str]:
    """A line for each imported teacher that this run does not press FIRE for."""
    lines = []
    for task in (t for t in given if isinstance(given[t].network, ImportedNetwork)):
        game, flags = cartridge(game_of(task)), []
        if config.env.fire == "never":
            flags += ["--env.fire after-noops"]
        if game.lives > 1 and not config.env.fire_after_life_loss:
            flags += ["--env.fire-after-life-loss"]
        if flags and FIRE in game.distinct_actions:
            lines += [
                f"The imported {task} teacher was trained with FIRE pressed for it, and may stall "
                f"under this run's rules. To match its own, add {' '.join(flags)}"
            ]
    return lines


def _trainable(network: NetworkConfig) -> NetworkConfig:
    """The same layers, with our inputs and outputs even if the network is an imported one."""
    return settings.override(NetworkConfig(), settings.values(network))


def _from_file(name: str, task: str, config: Config, spec: Spec) -> Pretrained:
    policy = load_policy(name)
    if policy.spec != spec:
        raise InputError(f"{name} is a {policy.spec.family} policy, and cannot play {task}")
    imported = isinstance(policy.network, ImportedNetwork)
    if (imported or zoo.is_named(name)) and task not in policy.origin.tasks:
        raise InputError(f"{name} does not play {task}: list teachers in the order of the games")
    params, digest = jax.tree.map(np.asarray, policy.params), hashlib.sha256()
    for leaf in jax.tree.leaves(params):
        digest.update(leaf.tobytes())
    if imported:  # Its input scale and its actions are not settings, so a key would miss them.
        digest.update(json.dumps(policy.network.describe(), sort_keys=True).encode())
    assert isinstance(policy.network, NetworkConfig)  # `load_policy` has refused a user's.
    steps = zoo.steps(name) if zoo.is_named(name) else None
    return Pretrained(config.teacher, policy.network, digest.hexdigest(), lambda _: params, steps)


def _from_run(folder: Folder, config: Config, spec: Spec) -> dict[str, Pretrained]:
    found = {}
    ours = (n for n, e in folder.methods.items() if not any(s.is_own for s in e.teachers))
    if (method := next(ours, None)) is None:
        raise InputError(
            f"the teachers in {folder.path} have a network of your own, so they cannot be lent. "
            "Add your methods to that folder instead"
        )
    for stage in folder.methods[method].teachers:
        task, key = stage.task, stage.key
        if task in config.tasks and folder.spec == spec:
            if lacking := [seed for seed in config.seeds if not folder.store.has(key, seed)]:
                raise InputError(
                    f"{folder.path} has no finished {task} teacher for seed {lacking[0]}"
                )
            network, record = folder.network(method, key), folder.store.record(key, config.seeds[0])
            assert isinstance(network, NetworkConfig)
            if record.bytes:  # An agent file's teachers have only scores.
                weights = partial(folder.store.weights, key)
                found[task] = Pretrained(
                    config.teacher, network, key, weights, record.steps or None
                )
    if not found:
        raise InputError(f"{folder.path} has a teacher for none of {', '.join(config.tasks)}")
    return found
