"""What each command does, once its arguments are parsed."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from grim_jax import api, cluster, settings
from grim_jax.config.files import preset
from grim_jax.config.schema import Config
from grim_jax.engine.compiling import keep_freed_memory
from grim_jax.engine.devices import split_cpu
from grim_jax.errors import InputError
from grim_jax.execution.kernels import measure_kernels
from grim_jax.execution.rescoring import rescore
from grim_jax.execution.sweep import sweep_config
from grim_jax.pipeline.methods import Method
from grim_jax.pipeline.user_code import import_method
from grim_jax.policy import load_policy
from grim_jax.report import overviews, tables
from grim_jax.report.status import stage_lines
from grim_jax.report.study import study
from grim_jax.report.terminal import print_summary
from grim_jax.report.video import write_policy_video, write_videos
from grim_jax.storage.folder import Folder, replace_file

_MARKER = ".grim-jax-report"
"""Marks a folder that `report --out` made, and so may write to again."""


def run(config: str, out: Path, changes: Mapping[str, Any]) -> None:
    changes, own = _own_methods(changes)
    chosen = preset(config, **changes)
    runs = study([_train(chosen, out, own)])
    if chosen.until == "scratch":
        print(overviews.students(runs).to_string(index=False))
        print("Cells are the mean ± the standard deviation over seeds.")
    else:
        print_summary(runs)
    print(f"Report: {out / 'report.html'}")


def submit(config: str, out: Path, changes: Mapping[str, Any], dry_run: bool) -> None:
    code = [str(Path(name).expanduser().absolute()) for name in _references(changes)]
    cluster.submit(preset(config, **_own_methods(changes)[0]), out, code, dry_run, print)


def status(folder: Path) -> None:
    print("\n".join(stage_lines(Folder.open(folder))))


def sweep(config: str, out: Path, changes: Mapping[str, Any], grid: Mapping[str, Any]) -> None:
    changes, own = _own_methods(changes)
    swept = sweep_config(preset(config, **changes), grid)
    folder = _train(swept, out, own)
    table = tables.sweep(folder, [folder.spelling(name) for name in swept.methods], list(grid))
    folder.write("sweep.csv", table.to_csv(index=False, lineterminator="\n"))
    print(table.to_string(index=False, float_format=lambda x: f"{x:.3g}", na_rep="-"))
    print("\n".join([*overviews.notes(study([folder])), f"Report: {out / 'report.html'}"]))


def report(folders: Sequence[Path], out: Path | None) -> None:
    runs = study([Folder.open(path) for path in folders])
    if out is None and len(folders) == 1:
        out = folders[0]
    else:
        out = out or folders[0] / "comparison"
        if out.exists() and not (out / _MARKER).exists() and (out.is_file() or any(out.iterdir())):
            raise InputError(f"{out} holds other files. Choose a new or empty folder")
        replace_file(out / _MARKER, "")
    api.write_report(runs, out)
    print_summary(runs)
    print(f"Report: {out / 'report.html'}")


def evaluate(folder: Path, changes: Mapping[str, Any]) -> None:
    source = Folder.open(folder)
    config = source.shared_config().override(changes)
    before, now = settings.values(source.shared_config()), settings.values(config)
    words = [f"{name.partition('.')[2]}-{now[name]}" for name in now if now[name] != before[name]]
    out = folder / "eval" / (",".join(words) or "unchanged")
    _tell(f"Protocol: {overviews.protocol(config)}")
    stages = rescore(source, changes, _tell)
    for name, table in (
        ("scores", tables.scores(stages)),
        ("summary", tables.summary(stages, source.tasks)),
    ):
        replace_file(out / f"{name}.csv", table.to_csv(index=False, lineterminator="\n"))
    print_summary(replace(study([source]), finished=stages))
    print(f"Tables: {out}")


def play(
    folder: Path,
    methods: Sequence[str] | None,
    tasks: Sequence[str] | None,
    seed: int | None,
    steps: int,
    out: Path | None,
) -> None:
    if folder.is_file():
        if not tasks or methods:
            raise InputError("a policy file takes --tasks, such as atari/pong, and no --methods")
        out = out or Path(f"{folder.stem}.gif")
        write_policy_video(load_policy(folder), tasks, seed or 0, steps, out)
        print(out)
        return
    if tasks or out:
        raise InputError(f"--tasks and --out are for a policy file, and there is none at {folder}")
    source = Folder.open(folder)
    finished = [stage.method for stage in source.finished() if stage.kind == "ltm"]
    if not finished:
        raise InputError(f"{folder} has no finished LTM yet")
    for method in [source.method(name) for name in methods or dict.fromkeys(finished)]:
        for path in write_videos(source, method, source.seeds[0] if seed is None else seed, steps):
            print(path, flush=True)


def ntk(folder: Path, states: int) -> None:
    source = Folder.open(folder)
    table = measure_kernels(source, states, _tell)
    api.write_report(study([source]), folder)
    print(overviews.kernel_overview(table).to_string(index=False))
    print(f"Report: {folder / 'report.html'}")


def _train(config: Config, out: Path, own: Mapping[str, Method]) -> Folder:
    keep_freed_memory()
    split_cpu(len(config.seeds))
    return api.train(config, out, own)


def _references(changes: Mapping[str, Any]) -> list[str]:
    return [name for name in changes.get("methods", []) if ":" in name or name.endswith(".py")]


def _own_methods(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Method]]:
    """Import each FILE.py:NAME among the methods, and leave its name in its place."""
    names, own = [], {}
    for name in changes.get("methods", []):
        if name in _references(changes):
            name, method = import_method(name)
            own[name] = method
        names.append(name)
    return {**changes, **({"methods": names} if names else {})}, own


def _tell(line: str) -> None:
    print(line, file=sys.stderr)
