"""Train a run, or open one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import pandas as pd
from jax import Array

from grim_jax.config.schema import Config, method_key
from grim_jax.envs.tasks import task_name
from grim_jax.errors import InputError
from grim_jax.execution.runner import execute
from grim_jax.generators.limited import LimitedStates
from grim_jax.pipeline.methods import Method, MethodTable
from grim_jax.policy import Policy
from grim_jax.report import tables
from grim_jax.report.page import write_page
from grim_jax.report.study import Study, study
from grim_jax.report.terminal import Terminal
from grim_jax.spec import Spec
from grim_jax.stage import Params
from grim_jax.storage.folder import Folder


@dataclass(frozen=True)
class TrainedGenerator:
    """A generator with its weights."""

    params: Params
    _code: Any
    _spec: Spec

    def sample(self, key: Array, n: int) -> Array:
        """n states, as rehearsal draws them."""
        return self._code.sample(self.params, key, n, self._spec)


class Run:
    """A run folder. Tables are read anew at each access, so they follow a run in progress."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def scores(self) -> pd.DataFrame:
        """Every evaluation, as in `scores.csv`."""
        return tables.scores(self._folder.finished())

    @property
    def summary(self) -> pd.DataFrame:
        """One row per method, seed and game, as in `summary.csv`."""
        return tables.summary(self._folder.finished(), self._folder.tasks)

    def policy(self, method: str, seed: int, after: str | None = None) -> Policy:
        """The LTM after the task `after`. By default, after the last."""
        method = self._folder.method(method)
        config = self._folder.method_config(method)
        params = self._weights(method, "ltm", after or config.tasks[-1], seed)
        return Policy(params, config.ltm.network, config.spec)

    def teacher(self, task: str, seed: int, *, method: str | None = None) -> Policy:
        """That game's teacher. `method` matters only where variants change the teacher."""
        method = self._folder.method(method or next(iter(self._folder.methods)))
        config = self._folder.method_config(method)
        params = self._weights(method, "teacher", task, seed)
        return Policy(params, config.teacher.network, config.spec)

    def generator(
        self, method: str, seed: int, after: str | None = None, *, code: Method | None = None
    ) -> TrainedGenerator:
        """The generator trained after the task `after`. By default, the last one trained.

        Args:
            code: For a method of your own, its `Method`. A run folder holds no code.
        """
        method = self._folder.method(method)
        config, source = self._folder.method_config(method), self._folder.methods[method]["source"]
        if source is None:
            raise InputError(f"{method} has no generator in this run")
        params = self._weights(method, "generator", after or config.tasks[-2:][0], seed)
        if source != "user":
            name = "grim" if source in ("gan", "tiles") else source
            parts = MethodTable(config, {}).recipe(name).source
            assert parts is not None
            if isinstance(parts.generator, LimitedStates):
                params = jax.device_put(parts.generator.unpack(params, config.spec))
            return TrainedGenerator(params, parts.generator, config.spec)
        if code is None:
            raise InputError(f"{method} has a generator of your own: pass its Method as code=")
        return TrainedGenerator(params, code.generator, config.spec)

    def _weights(self, method: str, kind: str, task: str, seed: int) -> Params:
        folder, task = self._folder, task_name(task)
        if task not in folder.tasks:
            raise InputError(f"{task} is not in this run, which has {', '.join(folder.tasks)}")
        if seed not in folder.seeds:
            raise InputError(f"seed {seed} is not in this run, which has {folder.seeds}")
        for stage in folder.methods[method]["stages"]:
            if (stage["kind"], stage["task"]) == (kind, task) and folder.store.has(
                stage["key"], seed
            ):
                return jax.device_put(folder.store.weights(stage["key"], seed))
        raise InputError(f"{method} has no finished {kind} for {task}, seed {seed}")


def run(
    config: Config,
    out: str | os.PathLike[str],
    *,
    methods: Mapping[str, Method] | None = None,
    quiet: bool = False,
) -> Run:
    """Train what `out` lacks, then write its tables and report.

    Args:
        methods: Methods of your own, by name. They run beside those of `config.methods`.
        quiet: Whether to hide progress.
    """
    if not isinstance(config, Config):
        raise InputError(f"run takes a config, such as grim_jax.preset(name), not {config!r}")
    own = dict(methods or {})
    names = {method_key(name): name for name in (*config.override().methods, *own)}
    config = config.override(methods=list(names.values()))
    return Run(train(config, Path(out).expanduser(), own, quiet))


def load(out: str | os.PathLike[str]) -> Run:
    """Open a run folder. It is data: opening it runs no code."""
    return Run(Folder.open(Path(out).expanduser()))


def train(config: Config, out: Path, own: Mapping[str, Method], quiet: bool = False) -> Folder:
    """`run` for the methods that the config names, which may be among `own` or built on them."""
    with Terminal(quiet) as terminal:
        folder = execute(config, out, own, terminal, lambda f: tables.write_tables(study([f]), out))
    write_report(study([folder]), out)
    return folder


def write_report(runs: Study, out: Path) -> None:
    tables.write_tables(runs, out)
    write_page(runs, out)
