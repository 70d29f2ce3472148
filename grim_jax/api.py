"""Train a run, sweep it, report on it or score it again. The commands call the same functions."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from grim_jax import settings
from grim_jax.config.schema import Config, method_key
from grim_jax.engine.compiling import pinned
from grim_jax.engine.scoring import score
from grim_jax.engine.training import stack
from grim_jax.envs.base import Family
from grim_jax.errors import InputError, RunError, unknown
from grim_jax.execution.export import export_agent
from grim_jax.execution.orders import all_orders, later_orders
from grim_jax.execution.rescoring import rescore, rules_of, under
from grim_jax.execution.runner import execute
from grim_jax.execution.sweep import Grid, expand
from grim_jax.files import replace_file
from grim_jax.pipeline.methods import Method
from grim_jax.pipeline.user_code import Code
from grim_jax.policy import Policy
from grim_jax.reporting.latex import write_latex
from grim_jax.reporting.page import write_orders, write_page, write_statistics
from grim_jax.reporting.terminal import Terminal
from grim_jax.results import tables
from grim_jax.results.run import Run
from grim_jax.results.study import Study, study
from grim_jax.storage.folder import Folder, other_files

Place = str | os.PathLike[str]
_MARKER = ".grim-jax-report"
"""Marks a folder that `report` made, and so may write to again."""


def run(
    config: Config,
    out: Place,
    *,
    methods: Mapping[str, Method] | None = None,
    families: Sequence[Family] = (),
    quiet: bool = False,
) -> Run:
    """Train what `out` lacks, then write its tables and report.

    Args:
        methods: Methods of your own, by name. They run beside those of `config.methods`.
        families: Families of games of your own, which `config.tasks` may name.
        quiet: Whether to hide progress.
    """
    code = Code(dict(methods or {}), families)
    return _completed(*train(_with_own(config, code), Path(out).expanduser(), code, quiet))


@pinned()
def sweep(
    config: Config,
    out: Place,
    grid: Grid,
    *,
    methods: Mapping[str, Method] | None = None,
    families: Sequence[Family] = (),
    quiet: bool = False,
) -> Run:
    """`run`, with each method at each point of `grid`, such as `{"ltm.alpha": [0.2, 0.5]}`."""
    code = Code(dict(methods or {}), families)
    swept = expand(_with_own(config, code), grid, code)
    out = Path(out).expanduser()
    return _completed(*train(swept.config, out, code, quiet, notices=swept.notices))


def load(out: Place) -> Run:
    """Open a run folder. It is data: opening it runs no code."""
    return Run(Path(out).expanduser())


def report(
    runs: Run | Place | Sequence[Run | Place],
    out: Place | None = None,
    *,
    baseline: str | None = None,
    force: bool = False,
    latex: bool = False,
) -> Path:
    """Write the tables, figures and page of a run, or of several. Returns the page's path.

    Args:
        out: By default the run's folder, or for several runs, the first's `comparison`.
        baseline: The method that the others are compared with. By default `none`, or the first.
        force: Whether to go on though results whose stages were deleted will be left out.
        latex: Whether to write `summary.tex` too.
    """
    several = runs if isinstance(runs, list | tuple) else [runs]
    folders = [_open(each) for each in several]  # type: ignore[arg-type]
    for folder in [] if force else folders:
        folder.require_whole()
    joined = study(folders)
    if baseline is not None and (baseline := folders[0].spelling(baseline)) not in joined.methods:
        raise unknown("method", baseline, joined.methods)
    if out is None and len(folders) == 1:
        target = folders[0].path
    else:
        target = Path(out or folders[0].path / "comparison").expanduser()
        if target.is_file() or (other_files(target) and not (target / _MARKER).exists()):
            raise InputError(f"{target} holds other files. Choose a new or empty folder")
        replace_file(target / _MARKER, "")
    write_report(joined, target, baseline)
    if latex:
        write_latex([joined], target)
    if len(folders) == 1:
        _report_orders(folders[0], target, latex)
    return target / "report.html"


@pinned()
def export(
    run: Run | Place,
    out: Place,
    *,
    method: str | None = None,
    seed: int | None = None,
    methods: Mapping[str, Method] | None = None,
    families: Sequence[Family] = (),
    quiet: bool = False,
) -> Path:
    """Write an agent file: the LTM, its memories and its scores. `start_from` teaches it more.

    Args:
        method: Needed only if the run has several.
        seed: By default, the first.
    """
    folder, path = _open(run), Path(out).expanduser()
    if method is None and len(folder.methods) > 1:
        raise InputError(f"name the method to export: one of {', '.join(folder.methods)}")
    method = folder.method(next(iter(folder.methods)) if method is None else method)
    code, seed = Code(dict(methods or {}), families), folder.seeds[0] if seed is None else seed
    with Terminal(quiet) as terminal:
        export_agent(folder, method, seed, code, path, terminal)
    return path


def evaluate(
    run: Run | Policy | Place,
    changes: Mapping[str, object] | None = None,
    /,
    *,
    tasks: Sequence[str] = (),
    methods: Mapping[str, Method] | None = None,
    families: Sequence[Family] = (),
    **more: object,
) -> pd.DataFrame:
    """Score again, with any `env` and `eval` settings changed as in `Config.override`.

    A run gives its summary, which also goes to its `eval` folder. A policy gives a row for each of
    `tasks`, which by default are its own games.
    """
    changes, code = {**(changes or {}), **more}, Code(dict(methods or {}), families)
    if isinstance(run, Policy):
        return score_policy(run, tasks, changes, code)[1]
    rescored, _ = score_run(_open(run), changes, code, tell=lambda line: None)
    return tables.summary(rescored.finished, rescored.turns)


@pinned()
def train(
    config: Config,
    out: Path,
    code: Code,
    quiet: bool = False,
    flags: Collection[str] = (),
    notices: Sequence[str] = (),
) -> tuple[Folder, list[str]]:
    """`run` for the methods that the config names. Also returns a line per diverged stage."""

    def after_stage(folder: Folder) -> None:
        if not folder.lost():  # Deleted stages are being trained again, and the old tables wait.
            tables.write_tables(study([folder]), folder.path)

    failures = []
    for ordered, path in [(config, out), *later_orders(config, out)]:
        with Terminal(quiet, notices if path == out else ()) as terminal:
            folder, diverged = execute(ordered, path, code, terminal, after_stage, flags)
        folder.require_whole()
        write_report(study([folder]), path)
        failures += diverged
    _report_orders(first := Folder.open(out), out)
    return first, failures


def raise_failures(failures: Sequence[str]) -> None:
    if failures:
        raise RunError(". ".join(failures))


def write_report(runs: Study, out: Path, baseline: str | None = None) -> None:
    tables.write_tables(runs, out)
    write_statistics(runs, out, baseline)
    write_page(runs, out, baseline)


@pinned()
def score_run(
    folder: Folder, changes: Mapping[str, object], code: Code, tell: Callable[[str], None]
) -> tuple[Study, Path]:
    """The run under other rules, and the folder that its tables went to."""
    stored = folder.shared_config()
    before, now = settings.values(stored), settings.values(under(stored, _rules(changes)))
    words = [f"{name.partition('.')[2]}-{now[name]}" for name in now if now[name] != before[name]]
    out, stages = (
        folder.path / "eval" / (",".join(words) or "unchanged"),
        rescore(folder, changes, code, tell),
    )
    tables.write_csv(out / "scores.csv", tables.scores(stages))
    tables.write_csv(out / "summary.csv", tables.summary(stages, list(folder.turns)))
    return replace(study([folder]), finished=stages), out


@pinned()
def score_policy(
    policy: Policy, tasks: Sequence[str], changes: Mapping[str, object], code: Code
) -> tuple[Config, pd.DataFrame]:
    """The rules that it was played under, and its scores."""
    config, family = rules_of(policy, tasks, code.families)
    config = under(config, _rules(changes))
    config = replace(config, env=family.settle(config.env))
    [found] = score(config, config.tasks, [0], stack([policy]), 0, family)
    table = pd.DataFrame(found).drop(columns="step").rename(columns={"eval_task": "task"})
    errors = table["std_return"] / (table["episodes"] - 1).pow(0.5)
    return config, table.assign(standard_error=errors)


def _report_orders(first: Folder, out: Path, latex: bool = False) -> None:
    if len(folders := all_orders(first)) > 1:
        orders = [study([folder]) for folder in folders]
        write_orders(orders, out / "orders")
        if latex:
            write_latex(orders, out / "orders")


def _rules(changes: Mapping[str, object]) -> Mapping[str, object]:
    for name in settings.dotted(changes):
        if not name.startswith(("env.", "eval.")):
            raise InputError(f"scoring again takes env and eval settings alone, not {name}")
    return changes


def _open(run: Run | Place) -> Folder:
    return Folder.open(run.path if isinstance(run, Run) else Path(run).expanduser())


def _with_own(config: Config, code: Code) -> Config:
    if not isinstance(config, Config):
        raise InputError(f"run takes a config, such as grim_jax.preset(name), not {config!r}")
    names = {method_key(name): name for name in (*config.override().methods, *code.methods)}
    joined = config.override(methods=list(names.values()))
    return joined if code.methods else replace(joined, typed=config.typed)


def _completed(folder: Folder, failures: Sequence[str]) -> Run:
    raise_failures(failures)
    return Run(folder.path)
