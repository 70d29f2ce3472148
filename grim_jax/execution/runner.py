"""Check a run against its folder, then train the stages that the folder lacks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from grim_jax.config.schema import Config
from grim_jax.engine.compiling import release_freed_memory, release_programs
from grim_jax.engine.devices import layout
from grim_jax.engine.driver import OnProgress, Totals
from grim_jax.engine.work import Work
from grim_jax.envs.base import Family
from grim_jax.envs.families import family_of
from grim_jax.envs.host import closing_pools
from grim_jax.envs.tasks import game_of, named
from grim_jax.errors import Diverged, InputError, StageDiverged
from grim_jax.execution import slurm, tensorboard
from grim_jax.execution.growth import describe, extended, plan_in
from grim_jax.execution.schedule import Batch, Plans, missing, wanted
from grim_jax.pipeline.conflicts import overridden
from grim_jax.pipeline.footprint import require_memory
from grim_jax.pipeline.given import given_teachers, unmet_needs
from grim_jax.pipeline.inherit import started
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import Node
from grim_jax.pipeline.user_code import Code
from grim_jax.spec import Spec
from grim_jax.storage.checkpoints import Checkpoints
from grim_jax.storage.folder import Folder
from grim_jax.storage.locks import locked
from grim_jax.storage.records import Record


class Watcher(Protocol):
    """Told how a run is going."""

    def planned(self, config: Config, spec: Spec, to_train: int, stored: int) -> None: ...

    def activity(self, label: str, steps: int) -> OnProgress: ...

    def finished(self, label: str, records: Sequence[Record]) -> None: ...

    def say(self, line: str) -> None: ...


class Prepared(NamedTuple):
    """A command, checked against its folder."""

    folder: Folder
    config: Config
    spec: Spec
    stages: list[tuple[Node, str]]
    """Those that the command asks for, with their labels."""
    whole: tuple[Config, Plans]
    """What the folder is to describe: this command joined with earlier ones."""
    notices: list[str]

    def work(self) -> list[Batch]:
        return missing(self.folder.store, self.stages, self.config.seeds)

    def require_room(self, available: int | None = None) -> None:
        for batch in self.work():
            require_memory(batch.node, len(batch.seeds), batch.resuming, available)


def prepare(config: Config, out: Path, code: Code, flags: Collection[str] = ()) -> Prepared:
    """Writes nothing. `flags` are the settings that were given on the command line."""
    folder = Folder.claim(out)
    config, start = started(config.override())
    config, family = settled(config, code.families, folder)
    new = config.tasks[len(start.agent.tasks) :] if start else config.tasks
    taught, given = given_teachers(replace(config, tasks=new), family.spec)
    config = replace(taught, tasks=config.tasks)
    table_for = partial(
        MethodTable, own=code.methods, families=code.families, pretrained=given, start=start
    )
    if config.tensorboard:
        tensorboard.require()
    table, scratch = table_for(config), folder.tests_from_scratch(config)
    notices = overridden(config, {name: table.choices(name) for name in config.methods}, flags)
    notices += [line for task in config.tasks for line in family.notices(game_of(task), config.env)]
    notices += unmet_needs(config, given)
    names = [folder.spelling(name) for name in config.methods]
    plans = {name: plan_in(folder, name, table.recipe(name), scratch) for name in names}
    config = replace(config, methods=tuple(plans))
    whole = extended(folder, config, table_for, plans)
    stages = wanted(plans, config.until)
    keys = {node.key for node, _ in stages}
    folder.require_whole(
        (name, seed, node.kind, node.task)
        for name, nodes in whole[1].items()
        for node in nodes
        if node.key in keys
        for seed in config.seeds
    )
    return Prepared(folder, config, family.spec, stages, whole, notices)


def settled(config: Config, own: Sequence[Family], folder: Folder) -> tuple[Config, Family]:
    """The run's family, and the config with that family's names and with no "auto" left."""
    family, env = [family_of(task, own) for task in config.tasks][0], config.env  # noqa: RUF015
    tasks = [named(task, family.spec.family, family.games()) for task in config.tasks]
    if env.fire == "auto" and folder.methods:
        stored = folder.shared_config().env
        env = (
            replace(env, fire=stored.fire) if family.settle(env).backend == stored.backend else env
        )
    return replace(config.override(tasks=tasks), env=family.settle(env)), family


def execute(
    config: Config,
    out: Path,
    code: Code,
    watcher: Watcher,
    after_stage: Callable[[Folder], None],
    flags: Collection[str] = (),
) -> tuple[Folder, list[str]]:
    """Also returns a line for each stage that diverged. All that does not need it is trained."""
    # Refuse what we can before putting a lock in the folder.
    (run := prepare(config, out, code, flags)).require_room()
    before = _state(out)
    with locked(out):
        if jobs := slurm.live(out):
            raise InputError(f"{out} has Slurm jobs. Wait for them, or scancel {' '.join(jobs)}")
        run.folder.store.tidy()
        if _state(out) != before:  # Another process came between.
            run = prepare(config, out, code, flags)
        folder, work, failures = run.folder, run.work(), []
        describe(folder, *run.whole)
        stored = len(run.stages) - len({batch.node.key for batch in work})
        watcher.planned(run.config, run.spec, len(work), stored)
        for line in [*run.notices, *folder.version_changes()]:
            watcher.say(line)
        for batch in work:
            parents = batch.node.parents.values()
            if seeds := [
                s for s in batch.seeds if all(folder.store.has(p.key, s) for p in parents)
            ]:
                folder.note_devices(layout(len(seeds)).mesh.devices)
                folder.save_manifest()
                try:
                    with locked(folder.store.path(batch.node.key)):
                        train_batch(folder, batch._replace(seeds=seeds), watcher)
                except StageDiverged as error:
                    failures.append(str(error))
                    watcher.say(f"{batch.label} diverged. Going on with what does not need it.")
                release_programs()
                release_freed_memory()
                after_stage(folder)
        folder.save_manifest()
    return folder, failures


def train_batch(folder: Folder, batch: Batch, watcher: Watcher) -> None:
    store, node, label, seeds = folder.store, batch.node, batch.label, batch.seeds
    if message := store.divergence(node.key, seeds):
        file = store.path(node.key) / "diverged.txt"
        raise StageDiverged(f"{message}, or delete {file} to try the same again")
    config, family = node.recipe.config, node.recipe.family
    checkpoints = Checkpoints(store.path(node.key), seeds, config.checkpoint_seconds, watcher.say)
    with tensorboard.Board(folder.path, node, seeds) as board, closing_pools():

        def progress(activity: str, steps: int) -> OnProgress:
            show = watcher.activity(f"{label}, {activity}" if activity else label, steps)

            def on_progress(steps: int, totals: Totals) -> None:
                show(steps, totals)
                board.log_metrics(steps, totals)

            return on_progress

        work = Work(
            config,
            family,
            node.tasks,
            node.parents,
            seeds,
            store,
            checkpoints,
            progress,
            node.cycle,
        )
        try:
            results = node.part.run(work)
        except Diverged as error:
            message = (
                f"{label}: seed {seeds[error.row]} became NaN or infinite by step {error.step:,}. "
                f"Other stages are kept. Try a lower {node.part.section}.learning_rate"
            )
            store.note_divergence(node.key, seeds, message)
            checkpoints.drop()
            raise StageDiverged(message) from error
        seconds = round(checkpoints.seconds / len(seeds), 2)
        results = [r._replace(record=r.record._replace(seconds=seconds)) for r in results]
        store.save(node.key, dict(zip(seeds, results, strict=True)))
        board.log_scores([result.record for result in results])
    watcher.finished(label, [result.record for result in results])


def _state(out: Path) -> bytes | None:
    return (out / "manifest.json").read_bytes() if (out / "manifest.json").exists() else None
