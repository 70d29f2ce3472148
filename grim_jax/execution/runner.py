"""Check a run against its folder, then train the stages that the folder lacks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from grim_jax.config.schema import Config
from grim_jax.engine.devices import layout
from grim_jax.engine.driver import OnProgress, Totals
from grim_jax.envs.emulators import closing_pools
from grim_jax.errors import Diverged, InputError, RunError
from grim_jax.execution import slurm, tensorboard
from grim_jax.execution.growth import extended
from grim_jax.execution.schedule import Batch, Plans, missing, wanted
from grim_jax.pipeline.footprint import require_memory
from grim_jax.pipeline.given import given_teachers
from grim_jax.pipeline.jobs import Job
from grim_jax.pipeline.methods import Method, MethodTable
from grim_jax.pipeline.plan import Node, plan
from grim_jax.storage.checkpoints import Checkpoints
from grim_jax.storage.folder import Folder
from grim_jax.storage.locks import locked
from grim_jax.storage.store import Record

_SECTIONS = {"twin": "teacher", "scratch": "ltm"}
"""Where a stage's settings are, if not under its own name."""


class Watcher(Protocol):
    """Told how a run is going."""

    def planned(self, config: Config, to_train: int, stored: int) -> None: ...

    def activity(self, label: str, steps: int) -> OnProgress: ...

    def finished(self, label: str, records: Sequence[Record]) -> None: ...

    def say(self, line: str) -> None: ...


class Prepared(NamedTuple):
    """A command, checked against its folder."""

    folder: Folder
    config: Config
    stages: list[tuple[Node, str]]
    """Those that the command asks for, with their labels."""
    whole: tuple[Config, Plans]
    """What the folder is to describe: this command joined with earlier ones."""

    def work(self) -> list[Batch]:
        return missing(self.folder.store, self.stages, self.config.seeds)


def prepare(config: Config, out: Path, own: Mapping[str, Method]) -> Prepared:
    """Writes nothing."""
    config, given = given_teachers(config.override())
    if config.spec.family == "atari":
        config = replace(config, env=config.env.resolved())
    if config.tensorboard:
        tensorboard.require()
    table = MethodTable(config, own)
    recipes = {name: table.recipe(name) for name in config.methods}
    folder = Folder.claim(out)
    scratch = folder.tests_from_scratch(config)
    plans = {folder.spelling(name): plan(r, given, scratch) for name, r in recipes.items()}
    config = replace(config, methods=tuple(plans))
    whole = extended(folder, config, own, given, plans)
    return Prepared(folder, config, wanted(plans, config.until), whole)


def execute(
    config: Config,
    out: Path,
    own: Mapping[str, Method],
    watcher: Watcher,
    after_stage: Callable[[Folder], None],
) -> Folder:
    # Refuse what we can before putting a lock in the folder.
    for batch in prepare(config, out, own).work():
        require_memory(batch.node, len(batch.seeds))
    with locked(out):
        if jobs := slurm.live(out):
            raise InputError(f"{out} has Slurm jobs. Wait for them, or scancel {' '.join(jobs)}")
        Folder.claim(out).store.tidy()
        run = prepare(config, out, own)
        folder, work = run.folder, run.work()
        folder.describe(*run.whole)
        watcher.planned(run.config, len(work), len(run.stages) - len({b.node.key for b in work}))
        for line in folder.version_changes():
            watcher.say(line)
        for batch in work:
            folder.note_devices(layout(len(batch.seeds)).mesh.devices)
            folder.save_manifest()
            with locked(folder.store.path(batch.node.key)):
                train_batch(folder, batch, watcher)
            after_stage(folder)
        folder.save_manifest()
    return folder


def _section(node: Node) -> str:
    if node.source and node.source.identity["source"] == "tiles":
        return "tiles"
    return _SECTIONS.get(node.kind, node.kind)


def train_batch(folder: Folder, batch: Batch, watcher: Watcher) -> None:
    store, (node, label, seeds) = folder.store, batch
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
                "Earlier stages are kept. "
                f"Try a lower {_section(node)}.learning_rate"
            ) from error
        seconds = round(checkpoints.seconds / len(seeds), 2)
        results = [r._replace(record=r.record._replace(seconds=seconds)) for r in results]
        store.save(node.key, dict(zip(seeds, results, strict=True)))
        board.log_scores([result.record for result in results])
    watcher.finished(label, [result.record for result in results])
