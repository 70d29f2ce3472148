"""Check a run against its folder, then train the stages that the folder lacks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from grim_jax.envs.emulators import closing_pools
from grim_jax.errors import Diverged, InputError, RunError
from grim_jax.experiment import tensorboard
from grim_jax.experiment.checkpoints import Checkpoints, unfinished
from grim_jax.experiment.config import Config
from grim_jax.experiment.driver import OnProgress, Totals
from grim_jax.experiment.folder import Folder
from grim_jax.experiment.footprint import require_memory
from grim_jax.experiment.growth import extended
from grim_jax.experiment.jobs import Job
from grim_jax.experiment.methods import Method, MethodTable
from grim_jax.experiment.plan import Node, plan
from grim_jax.experiment.store import Record
from grim_jax.experiment.teachers import given_teachers


class Watcher(Protocol):
    """Told how a run is going."""

    def planned(self, config: Config, to_train: int, stored: int) -> None: ...

    def activity(self, label: str, steps: int) -> OnProgress: ...

    def finished(self, label: str, records: Sequence[Record]) -> None: ...

    def say(self, line: str) -> None: ...


def execute(
    config: Config,
    out: Path,
    own: Mapping[str, Method],
    watcher: Watcher,
    after_stage: Callable[[Folder], None],
) -> Folder:
    config, given = given_teachers(config.override())
    if config.spec.family == "atari":
        config = replace(config, env=config.env.resolved())
    if config.tensorboard:
        tensorboard.require()
    table = MethodTable(config, own)
    plans = {name: plan(table.recipe(name), given) for name in config.methods}
    # Refuse what we can before putting a lock in the folder.
    _to_train(Folder.claim(out), config, plans)
    with _locked(out):
        folder = Folder.claim(out)
        folder.store.tidy()
        plans = {folder.spelling(name): nodes for name, nodes in plans.items()}
        config = replace(config, methods=tuple(plans))
        folder.describe(*extended(folder, config, own, given, plans))
        work = _to_train(folder, config, plans)
        stages = len(_in_order(plans, config.until))
        watcher.planned(config, len(work), stages - len({node.key for node, _, _ in work}))
        for line in folder.version_changes():
            watcher.say(line)
        for node, label, seeds in work:
            _train(folder, node, label, seeds, watcher)
            folder.save_manifest()
            after_stage(folder)
    return folder


def _train(folder: Folder, node: Node, label: str, seeds: list[int], watcher: Watcher) -> None:
    store = folder.store
    checkpoints = Checkpoints(
        store.path(node.key), seeds, node.config.checkpoint_seconds, watcher.say
    )
    with tensorboard.Board(folder.path, node, seeds) as board, closing_pools():

        def progress(activity: str, steps: int) -> OnProgress:
            show = watcher.activity(
                label if activity == node.kind else f"{label}, {activity}", steps
            )

            def on_progress(steps: int, totals: Totals) -> None:
                show(steps, totals)
                board.log_metrics(steps, totals)

            return on_progress

        try:
            results = Job(node, seeds, store, progress, checkpoints).run()
        except Diverged as error:
            store.drop_checkpoints(node.key)
            raise RunError(
                f"{label}: seed {seeds[error.row]} became NaN or infinite by step {error.step:,}. "
                f"Earlier stages are kept. Try a lower {node.kind}.learning_rate"
            ) from error
        seconds = round(checkpoints.seconds / len(seeds), 2)
        results = [r._replace(record=r.record._replace(seconds=seconds)) for r in results]
        store.save(node.key, dict(zip(seeds, results, strict=True)))
        board.log_scores([result.record for result in results])
    watcher.finished(label, [result.record for result in results])


def _to_train(
    folder: Folder, config: Config, plans: Mapping[str, Sequence[Node]]
) -> list[tuple[Node, str, list[int]]]:
    """The batches that the folder lacks. One that has a checkpoint goes on as it began."""
    work = []
    for node, label in _in_order(plans, config.until):
        missing = [seed for seed in config.seeds if not folder.store.has(node.key, seed)]
        batches = []
        for notes in unfinished(folder.store.path(node.key)):
            if set(notes["seeds"]) <= set(missing):
                batches.append(notes["seeds"])
                missing = [seed for seed in missing if seed not in notes["seeds"]]
        for seeds in filter(None, [*batches, missing]):
            require_memory(node, len(seeds))
            work.append((node, label, seeds))
    return work


def _in_order(plans: Mapping[str, Sequence[Node]], until: str) -> list[tuple[Node, str]]:
    """Each distinct stage with its label: teachers first, then method by method."""
    users: dict[str, tuple[Node, list[str]]] = {}
    for name, nodes in plans.items():
        for node in nodes:
            users.setdefault(node.key, (node, []))[1].append(name)
    early = {key: use for key, use in users.items() if use[0].kind in ("random", "teacher")}
    labelled = []
    for node, names in (early if until == "teachers" else early | users).values():
        owners = f" ({', '.join(names)})" if len(names) < len(plans) else ""
        labelled.append((node, f"{node.kind} {node.task}{owners}"))
    return labelled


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
