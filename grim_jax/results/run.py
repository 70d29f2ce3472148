"""A run folder, as users hold it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jax
import pandas as pd
from jax import Array

from grim_jax.config.files import preset
from grim_jax.config.schema import Config
from grim_jax.envs.tasks import game_of, named, task_name
from grim_jax.errors import InputError
from grim_jax.execution.orders import all_orders
from grim_jax.execution.rescoring import policy_on
from grim_jax.generators.base import Sampler
from grim_jax.generators.own import OwnGenerator
from grim_jax.pipeline.methods import SOURCES, Method, own_networks
from grim_jax.policy import Policy
from grim_jax.results import tables
from grim_jax.results.study import study
from grim_jax.results.tables import Tables
from grim_jax.spec import Spec
from grim_jax.stage import Params
from grim_jax.storage.folder import Finished, Folder
from grim_jax.storage.records import Kind


@dataclass(frozen=True)
class TrainedGenerator:
    """A generator with its weights."""

    params: Params
    _sampler: Sampler
    _spec: Spec

    def sample(self, key: Array, n: int) -> Array:
        """n states, as rehearsal draws them."""
        return self._sampler.sample(self.params, key, n, self._spec)


class Run:
    """A run folder. It is read anew at each access, so it follows a run in progress."""

    def __init__(self, path: Path) -> None:
        self.path = Folder.open(path).path

    def __repr__(self) -> str:
        folder = self._folder
        stages = {stage.key for entry in folder.methods.values() for stage in entry.stages}
        done = sum(all(folder.store.has(key, seed) for seed in folder.seeds) for key in stages)
        return (
            f"Run({str(self.path)!r}, tasks={folder.tasks}, methods={list(folder.methods)}, "
            f"seeds={folder.seeds}, {done} of {len(stages)} stages done)"
        )

    @property
    def config(self) -> Config:
        """The settings that all its methods start from."""
        return preset(self.path / "config.toml")

    @property
    def seeds(self) -> list[int]:
        return self._folder.seeds

    @property
    def methods(self) -> list[str]:
        return list(self._folder.methods)

    @property
    def tasks(self) -> list[str]:
        return self._folder.tasks

    @property
    def orders(self) -> list["Run"]:
        """This run, then one for each other order of its games."""
        return [Run(folder.path) for folder in all_orders(self._folder)]

    @property
    def tables(self) -> Tables:
        """All its tables, as they stand now."""
        return tables.of_study(study([self._folder]))

    @property
    def scores(self) -> pd.DataFrame:
        """Every evaluation, as in `scores.csv`."""
        return tables.scores(self._folder.finished())

    @property
    def summary(self) -> pd.DataFrame:
        """One row per method, seed and game, as in `summary.csv`."""
        return tables.summary(self._folder.finished(), list(self._folder.turns))

    @property
    def training(self) -> pd.DataFrame:
        """Losses and training returns, as in `training.csv`."""
        return tables.training(self._folder.finished())

    @property
    def stages(self) -> pd.DataFrame:
        """Each stage's length, kept step, size and time, as in `stages.csv`."""
        return tables.stage_facts(self._folder.finished())

    def policy(
        self,
        method: str,
        seed: int,
        after: str | None = None,
        *,
        code: Method | None = None,
        task: str | None = None,
    ) -> Policy:
        """The LTM after the task `after`, or in the second cycle `after#2`. By default, the last.

        Args:
            code: For a network of your own, its `Method`. A run folder holds no code.
            task: The game to play, which only `packnet` needs to know. By default, `after`.
        """
        folder = self._folder
        stage = self._stage(method, Kind.LTM, [*folder.turns][-1] if after is None else after, seed)
        own = own_networks({stage.method: code} if code else {})
        return policy_on(folder, stage, self._task(task or stage.task), own)

    def teacher(
        self, task: str, seed: int, *, method: str | None = None, code: Method | None = None
    ) -> Policy:
        """That game's teacher. `method` matters only where methods change the teacher."""
        stage = self._stage(method or self.methods[0], Kind.TEACHER, task, seed)
        return self._folder.policy(stage, own_networks({stage.method: code} if code else {}))

    def generator(
        self, method: str, seed: int, after: str | None = None, *, code: Method | None = None
    ) -> TrainedGenerator:
        """The generator trained after the task `after`. By default, the last one trained.

        Args:
            code: For a generator of your own, its `Method`.
        """
        folder = self._folder
        method = folder.method(method)
        if (source := folder.methods[method].source) is None:
            raise InputError(f"{method} has no generator in this run")
        names = list(folder.turns)
        turn = self._task(names[-2:][0] if after is None else after)

        def lineage() -> Iterator[Params]:
            for task in names[names.index(turn) :: -1]:
                yield folder.store.weights(
                    self._stage(method, Kind.GENERATOR, task, seed).key, seed
                )

        if source in SOURCES:
            config = folder.method_config(method)
            memory = SOURCES[source](config, folder.spec, config.ltm.network)
            params = jax.device_put(memory.opened(lineage(), len(folder.turns[turn].seen)))
            return TrainedGenerator(params, memory.sampler, folder.spec)
        params = jax.device_put(next(lineage()))
        if code is None:
            raise InputError(f"{method} has a generator of your own: pass its Method as code=")
        return TrainedGenerator(params, OwnGenerator(code.generator, method), folder.spec)

    @property
    def _folder(self) -> Folder:
        return Folder.open(self.path)

    def _task(self, spelling: str) -> str:
        folder = self._folder
        if not isinstance(spelling, str):
            raise InputError(f"name a game, such as {folder.tasks[0]!r}, not {spelling!r}")
        family, (game, mark, cycle) = folder.spec.family, spelling.partition("#")
        task = named(game, family, map(game_of, folder.tasks)) or task_name(game, family)
        if (task := task + (mark + cycle) * (cycle != "1")) not in folder.turns:
            raise InputError(f"{task} is not in this run, which has {', '.join(folder.turns)}")
        return task

    def _stage(self, method: str, kind: Kind, task: str, seed: int) -> Finished:
        folder, task = self._folder, self._task(task)
        method = folder.method(method)
        if seed not in folder.seeds:
            raise InputError(f"seed {seed} is not in this run, which has {folder.seeds}")
        for stage in folder.methods[method].stages:
            if (stage.kind, stage.task) == (kind, task) and folder.store.has(stage.key, seed):
                record = folder.store.record(stage.key, seed)
                return Finished(method, seed, kind, task, stage.key, record)
        raise InputError(f"{method} has no finished {kind} for {task}, seed {seed}")


def tables_of(results: Run | Tables) -> Tables:
    if not isinstance(results, Run | Tables):
        raise InputError(f"expected a Run or Tables, not a {type(results).__name__}")
    return results.tables if isinstance(results, Run) else results
