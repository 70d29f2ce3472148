"""Teachers taken from another run or from policy files, in place of training them."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from grim_jax.config.schema import Config
from grim_jax.errors import InputError
from grim_jax.networks.config import NetworkConfig
from grim_jax.pipeline.plan import Given
from grim_jax.policy import load_policy
from grim_jax.stage import Params
from grim_jax.storage.folder import Folder


def given_teachers(config: Config) -> tuple[Config, dict[str, Given]]:
    """The teachers that `config.teachers` gives, by task, and the config with their network."""
    paths = [Path(name).expanduser().resolve() for name in config.teachers]
    if not paths:
        return config, {}
    for path in paths:
        if not path.exists():
            raise InputError(f"teachers: there is no run folder or policy file {path}")
    if len(paths) == 1 and paths[0].is_dir():
        found = _from_run(Folder.open(paths[0]), config)
    elif len(paths) == len(config.tasks):
        found = {
            task: _from_file(path, config) for task, path in zip(config.tasks, paths, strict=True)
        }
    else:
        raise InputError(
            f"teachers must be one run folder, or {len(config.tasks)} policy files: one per game"
        )
    networks = {network for network, _ in found.values()}
    if len(found) < len(config.tasks):
        networks.add(config.teacher.network)
    if len(networks) > 1:
        raise InputError(
            "a run's teachers must all have one network: those given, and teacher.network "
            "for any game that they lack"
        )
    teacher = replace(config.teacher, network=networks.pop())
    config = replace(config, teacher=teacher, teachers=tuple(map(str, paths)))
    return config, {task: given for task, (_, given) in found.items()}


def _from_file(path: Path, config: Config) -> tuple[NetworkConfig, Given]:
    policy = load_policy(path)
    if policy.spec != config.spec:
        raise InputError(
            f"{path} is a {policy.spec.family} policy, and cannot play {config.tasks[0]}"
        )
    params, digest = jax.tree.map(np.asarray, policy.params), hashlib.sha256()
    for leaf in jax.tree.leaves(params):
        digest.update(leaf.tobytes())
    return policy.network, Given(digest.hexdigest(), lambda seed: params)


def _from_run(folder: Folder, config: Config) -> dict[str, tuple[NetworkConfig, Given]]:
    def reader(key: str) -> Callable[[int], Params]:
        return lambda seed: folder.store.weights(key, seed)

    found, method = {}, next(iter(folder.methods))
    for stage in folder.methods[method]["stages"]:
        task, key = stage["task"], stage["key"]
        if stage["kind"] == "teacher" and task in config.tasks:
            if lacking := [seed for seed in config.seeds if not folder.store.has(key, seed)]:
                raise InputError(
                    f"{folder.path} has no finished {task} teacher for seed {lacking[0]}"
                )
            found[task] = folder.method_config(method).teacher.network, Given(key, reader(key))
    if not found:
        raise InputError(f"{folder.path} has a teacher for none of {', '.join(config.tasks)}")
    return found
