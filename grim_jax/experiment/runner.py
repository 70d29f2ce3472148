"""Check a run against its folder, then train the stages that the folder lacks."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from grim_jax.envs.emulators import closing_pools
from grim_jax.errors import Diverged, InputError, RunError
from grim_jax.experiment.config import Config
from grim_jax.experiment.config_files import preset
from grim_jax.experiment.driver import OnProgress
from grim_jax.experiment.folder import Folder, sections
from grim_jax.experiment.jobs import Job
from grim_jax.experiment.methods import Method, MethodTable
from grim_jax.experiment.plan import Node, plan
from grim_jax.experiment.store import Record


class Watcher(Protocol):
    """Told how a run is going."""

    def planned(self, config: Config, to_train: int, stored: int) -> None: ...

    def activity(self, label: str, steps: int) -> OnProgress: ...

    def finished(self, label: str, records: Sequence[Record]) -> None: ...


def execute(
    config: Config,
    out: Path,
    own: Mapping[str, Method],
    watcher: Watcher,
    after_stage: Callable[[Folder], None],
) -> Folder:
    config = config.override()
    if config.spec.family == "atari":
        config = replace(config, env=config.env.resolved())
    table = MethodTable(config, own)
    plans = {name: plan(table.recipe(name)) for name in config.methods}
    Folder.claim(out)  # Refuse someone else's folder before putting a lock in it.
    with _locked(out):
        folder = Folder.claim(out)
        plans = {folder.spelling(name): nodes for name, nodes in plans.items()}
        config = replace(config, methods=tuple(plans))
        folder.describe(*_extended(folder, config, own, plans))
        nodes = _in_order(plans, config.until)
        missing = {
            key: [seed for seed in config.seeds if not folder.store.has(key, seed)] for key in nodes
        }
        to_train = sum(map(bool, missing.values()))
        watcher.planned(config, to_train, len(nodes) - to_train)
        for key, (node, label) in nodes.items():
            if missing[key]:
                _train(folder, node, label, missing[key], watcher)
                folder.save_manifest()
                after_stage(folder)
    return folder


def _train(folder: Folder, node: Node, label: str, seeds: list[int], watcher: Watcher) -> None:
    def progress(activity: str, steps: int) -> OnProgress:
        return watcher.activity(label if activity == node.kind else f"{label}, {activity}", steps)

    started = time.monotonic()
    try:
        with closing_pools():
            results = Job(node, seeds, folder.store, progress).run()
    except Diverged as error:
        raise RunError(
            f"{label}: seed {seeds[error.row]} became NaN or infinite by step {error.step:,}. "
            f"Earlier stages are kept. Try a lower {node.kind}.learning_rate"
        ) from error
    seconds = round((time.monotonic() - started) / len(seeds), 2)
    results = [r._replace(record=r.record._replace(seconds=seconds)) for r in results]
    for seed, result in zip(seeds, results, strict=True):
        folder.store.save(node.key, seed, result)
    watcher.finished(label, [result.record for result in results])


def _in_order(plans: Mapping[str, Sequence[Node]], until: str) -> dict[str, tuple[Node, str]]:
    """Each distinct stage with its label: teachers first, then method by method."""
    users: dict[str, tuple[Node, list[str]]] = {}
    for name, nodes in plans.items():
        for node in nodes:
            users.setdefault(node.key, (node, []))[1].append(name)
    early = {key: use for key, use in users.items() if use[0].kind in ("random", "teacher")}
    return {
        key: (
            node,
            f"{node.kind} {node.task}"
            + (f" ({', '.join(names)})" if len(names) < len(plans) else ""),
        )
        for key, (node, names) in (early if until == "teachers" else early | users).items()
    }


def _extended(
    folder: Folder, config: Config, own: Mapping[str, Method], plans: Mapping[str, list[Node]]
) -> tuple[Config, dict[str, list[Node]]]:
    """This run joined with what the folder holds. No stored stage may be left orphaned."""
    stored = list(folder.finished())
    if not stored:
        return config, dict(plans)
    variants = {
        v.name: v for v in (*preset(folder.path / "config.toml").variants, *config.variants)
    }
    whole = replace(
        config,
        seeds=tuple(dict.fromkeys([*folder.seeds, *config.seeds])),
        methods=tuple(dict.fromkeys([*folder.methods, *config.methods])),
        variants=tuple(variants.values()),
    )
    table = MethodTable(whole, own)
    plans = {
        name: plans.get(name) or plan(table.recipe(name))
        for name in whole.methods
        if table.can_build(name)
    }
    for name in folder.methods.keys() - plans.keys():
        before = preset(folder.path / "config.toml")
        if (tuple(folder.tasks), sections(before)) != (config.tasks, sections(config)):
            raise InputError(
                f"{folder.path} holds your method {name}. To change the run's tasks or settings, "
                f"pass its code too: --methods FILE.py:{name}"
            )
    for stage in stored:
        nodes = plans.get(stage.method)
        if nodes and stage.key not in {node.key for node in nodes}:
            raise InputError(
                f"{folder.path} holds finished work that this run would not match: "
                f"{_differences(folder, stage.method, nodes[0].config)}. Choose another --out"
            )
    return whole, plans


def _differences(folder: Folder, method: str, config: Config) -> str:
    before = sections(folder.method_config(method)) | {"tasks": folder.tasks}
    now = sections(config) | {"tasks": list(config.tasks)}
    changes = [f"{k} was {before[k]} and is now {now[k]}" for k in now if before[k] != now[k]]
    return "; ".join(changes[:5]) or f"the code behind method {method} has changed"


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    lock = FileLock(out / ".lock")
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is writing to {out}") from None
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
