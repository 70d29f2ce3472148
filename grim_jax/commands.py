"""What each command does, once its arguments are parsed."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import pandas as pd

from grim_jax import api, cluster, statistics
from grim_jax import zoo as shipped
from grim_jax.checking import comparison
from grim_jax.config.files import preset
from grim_jax.config.schema import Config
from grim_jax.engine.compiling import keep_freed_memory
from grim_jax.engine.devices import split_cpu
from grim_jax.envs.tasks import named
from grim_jax.errors import InputError, RunError, unknown
from grim_jax.execution.kernels import measure_kernels
from grim_jax.execution.plasticity import measure_plasticity
from grim_jax.execution.rescoring import under
from grim_jax.execution.sweep import Grid, expand
from grim_jax.importing.conversion import imported
from grim_jax.pipeline.methods import own_networks
from grim_jax.pipeline.user_code import Code, References, is_reference, name_in
from grim_jax.policy import Policy, load_policy
from grim_jax.reporting import overviews
from grim_jax.reporting.status import stage_lines
from grim_jax.reporting.terminal import print_summary
from grim_jax.reporting.video import write_policy_video, write_videos
from grim_jax.results import tables
from grim_jax.results.study import study
from grim_jax.storage.folder import Folder
from grim_jax.storage.records import Kind

Changes = Mapping[str, Sequence[str]]
"""Settings, as typed."""


def run(config: str, out: Path, changes: Changes, families: Sequence[str]) -> None:
    chosen, code = _configured(config, changes, families)
    _take_the_cores(chosen)
    folder, failures = api.train(chosen, out, code, flags=changes)
    if chosen.until == "scratch":
        print(overviews.students(tables.of_study(study([folder]))).to_string(index=False))
        print("Cells are the mean ± the standard deviation over seeds.")
    else:
        print_summary(study([folder]))
    _say_report(out)
    api.raise_failures(failures)


def sweep(config: str, out: Path, changes: Changes, families: Sequence[str], grid: Grid) -> None:
    chosen, code = _configured(config, changes, families)
    _take_the_cores(chosen)
    swept = expand(chosen, grid, code)
    folder, failures = api.train(swept.config, out, code, flags=changes, notices=swept.notices)
    points = statistics.sweep(tables.of_study(study([folder])))
    print(overviews.sweep(points).to_string(index=False))
    print("\n".join([overviews.MEASURES_IN_WORDS, *overviews.notes(study([folder]))]))
    _say_report(out)
    api.raise_failures(failures)


def submit(
    config: str, out: Path, changes: Changes, families: Sequence[str], dry_run: bool
) -> None:
    chosen, _ = _configured(config, changes, families)
    code = _references(changes.get("methods", ()), families).absolute()
    cluster.submit(chosen, out, code, changes, dry_run, print)


def status(folder: Path) -> None:
    print("\n".join(stage_lines(Folder.open(folder))))


def report(
    folders: Sequence[Path], out: Path | None, baseline: str | None, force: bool, latex: bool
) -> None:
    page = api.report(folders, out, baseline=baseline, force=force, latex=latex)
    opened = [Folder.open(path) for path in folders]
    print_summary(study(opened), baseline and opened[0].spelling(baseline))
    _say_report(page.parent)
    if latex:
        print(f"LaTeX: {_shown(page.with_name('summary.tex'))}")


def export(
    folder: Path,
    out: Path,
    method: str | None,
    seed: int | None,
    methods: Sequence[str],
    families: Sequence[str],
) -> None:
    named = [method] if method else []
    code = _code(list(dict.fromkeys([*filter(is_reference, named), *methods])), families)
    keep_freed_memory()
    name = name_in(method) if method and is_reference(method) else method
    api.export(folder, out, method=name, seed=seed, methods=code.methods, families=code.families)
    print(f"Agent: {_shown(out)}")


def evaluate(
    folder: Path,
    changes: Changes,
    tasks: Sequence[str],
    methods: Sequence[str],
    families: Sequence[str],
) -> None:
    code = _code(methods, families)
    if _is_policy(folder):
        policy = _policy(folder, code)
        config, table = api.score_policy(policy, tasks, changes, code)
        _tell(f"Protocol: {overviews.protocol(config, policy.spec)}")
        print(table.to_string(index=False, float_format="{:.2f}".format))
        return
    if tasks:
        raise InputError(f"--tasks is for a policy file, and there is none at {folder}")
    source = Folder.open(folder)
    rescored, out = api.score_run(source, changes, code, _tell)
    _tell(f"Protocol: {overviews.protocol(under(source.shared_config(), changes), source.spec)}")
    print_summary(rescored)
    print(f"Tables: {_shown(out)}")


def import_teacher(file: Path, task: str, out: Path, changes: Changes) -> None:
    if out.suffix.lower() != ".npz":
        raise InputError(f"--out must name a .npz file, not {out}")
    Config().override(changes)  # A wrong flag is refused before anything is written.
    policy = imported(file, task)
    policy.save(out)
    _tell(f"Wrote {_shown(out)}, from {policy.origin.source}. Scoring it.")
    evaluate(out, changes, tasks=(), methods=(), families=())


def play(
    folder: Path,
    methods: Sequence[str],
    families: Sequence[str],
    tasks: Sequence[str],
    seed: int | None,
    steps: int,
    out: Path | None,
) -> None:
    code = _references(methods, families).load()
    if _is_policy(folder):
        if len(code.methods) < len(methods):
            raise InputError("a policy file takes --methods only for its network, as FILE.py:NAME")
        policy, out = _policy(folder, code), out or Path(f"{shipped.locate(folder).stem}.gif")
        write_policy_video(policy, tasks, code.families, seed or 0, steps, out)
        print(_shown(out))
        return
    if tasks or out:
        raise InputError(f"--tasks and --out are for a policy file, and there is none at {folder}")
    source = Folder.open(folder)
    finished = [stage.method for stage in source.finished() if stage.kind == Kind.LTM]
    if not finished:
        raise InputError(f"{folder} has no finished LTM yet")
    # A user's method that the run has only variants of is there for its code.
    names = [n for n in _names(methods) if n not in code.methods or source.spelling(n) in finished]
    for method in [source.method(name) for name in names or dict.fromkeys(finished)]:
        chosen = source.seeds[0] if seed is None else seed
        for path in write_videos(source, method, code, chosen, steps):
            print(_shown(path), flush=True)


def ntk(folder: Path, states: int, methods: Sequence[str], families: Sequence[str]) -> None:
    source = Folder.open(folder)
    table = measure_kernels(source, states, _code(methods, families), _tell)
    api.write_report(study([source]), folder)
    print(overviews.kernel_overview(table).to_string(index=False))
    _say_report(folder)


def plasticity(folder: Path, states: int, methods: Sequence[str], families: Sequence[str]) -> None:
    table = measure_plasticity(Folder.open(folder), states, _code(methods, families), _tell)
    print(overviews.plasticity(table).to_string(index=False))
    print(f"Table: {_shown(folder / 'plasticity.csv')}")


def check(seeds: Sequence[int], stages: Sequence[str], precision: str, out: Path | None) -> None:
    if wrong := [count for count in seeds if not 1 <= count <= 1024]:
        raise InputError(f"--seeds takes sizes of batch from 1 to 1,024, not {wrong[0]}")
    if unheard := [name for name in stages if name not in comparison.STAGES]:
        raise unknown("stage", unheard[0], comparison.STAGES)
    keep_freed_memory()
    split_cpu(max(seeds))
    devices, rows = jax.local_devices(), []
    _tell(f"Devices: {len(devices)} x {devices[0].device_kind}, in {precision}.")
    if devices[0].platform == "cpu":
        _tell("JAX found no accelerator, so this only compares batches of seeds with one seed.")
    print(f"{'stage':18} {'seeds':>5} {'steps/s':>12} {'error':>8}")
    for row in comparison.compared(stages or [*comparison.STAGES], seeds, precision):
        rows.append(row)
        figures = f"{row.seeds:5} {row.steps_per_second:12,.1f} {row.error:8.1e}"
        print(f"{row.stage:18} {figures}  {'ok' if row.agrees else 'DIFFERS'}", flush=True)
        if out:
            table = pd.DataFrame(rows).assign(device=devices[0].device_kind, precision=precision)
            out.parent.mkdir(parents=True, exist_ok=True)
            table.to_csv(out, index=False, float_format="%.4g")
    if differing := dict.fromkeys(row.stage for row in rows if not row.agrees):
        raise RunError(f"these stages differ from the CPU's: {', '.join(differing)}")


def _configured(config: str, changes: Changes, families: Sequence[str]) -> tuple[Config, Code]:
    """Import each FILE.py:NAME. A method leaves its name in its place, and a family its games."""
    code, changes = _references(changes.get("methods", ()), families).load(), dict(changes)
    if "methods" in changes:
        changes["methods"] = _names(changes["methods"])
    for family in code.families:
        name, games = family.spec.family, family.games()
        if "tasks" in changes:
            changes["tasks"] = [named(task, name, games) or task for task in changes["tasks"]]
        elif len(code.families) == 1 and preset(config).family != name:
            changes["tasks"] = [f"{name}/{game}" for game in games]
    return preset(config, **changes), code


def _take_the_cores(config: Config) -> None:
    keep_freed_memory()
    split_cpu(len(config.seeds))


def _references(methods: Sequence[str], families: Sequence[str]) -> References:
    return References(list(filter(is_reference, methods)), families)


def _code(methods: Sequence[str], families: Sequence[str]) -> Code:
    """For commands that take every method of a run, and so name only those that bring code."""
    return References(methods, families).load()


def _names(methods: Sequence[str]) -> list[str]:
    words = (word for m in methods for word in ([name_in(m)] if is_reference(m) else m.split(",")))
    return [word for word in words if word.strip()]


def _is_policy(path: Path) -> bool:
    return path.is_file() or shipped.is_named(path)


def _policy(path: Path, code: Code) -> Policy:
    """The file, in the first of the user's networks that its weights fit."""
    *others, last = [network.code for network in own_networks(code.methods)] or [None]
    for network in others:
        try:
            return load_policy(path, network=network)
        except InputError:
            continue
    return load_policy(path, network=last)


def _say_report(out: Path) -> None:
    print(f"Report: {_shown(out / 'report.html')}")
    if (page := out / "orders/report.html").exists():
        print(f"Over all orders: {_shown(page)}")


def _shown(path: Path) -> str:
    """A folder's name need not be valid text."""
    return str(path).encode(errors="backslashreplace").decode()


def _tell(line: str) -> None:
    print(line, file=sys.stderr)
