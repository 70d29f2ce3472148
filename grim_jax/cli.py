"""The `grim-jax` command: parse, call, print. JAX is imported only once a command needs it."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args, get_origin

from grim_jax import settings
from grim_jax.errors import InputError, RunError, unknown
from grim_jax.experiment.config import Config
from grim_jax.experiment.config_files import preset, preset_names, to_toml


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when done, 2 for bad input, 1 for another failure and 130 if interrupted."""
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        arguments.command(arguments)
    except (InputError, RunError, OSError) as error:
        print(f"grim-jax: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("grim-jax: interrupted. Repeat the command to go on.", file=sys.stderr)
        return 130
    return 0


def _run(arguments: argparse.Namespace) -> None:
    changes, own = _changes(arguments), {}
    for i, reference in enumerate(changes.get("methods", [])):
        if ":" in reference or reference.endswith(".py"):
            from grim_jax.experiment.user_code import import_method

            name, method = import_method(reference)
            own[name], changes["methods"][i] = method, name
    config = preset(arguments.config, **changes)

    from grim_jax import api
    from grim_jax.experiment.driver import keep_freed_memory

    keep_freed_memory()
    _print_summary(api.run(config, arguments.out, methods=own).path)


def _config(arguments: argparse.Namespace) -> None:
    print(to_toml(preset(arguments.config, **_changes(arguments))), end="")


def _report(arguments: argparse.Namespace) -> None:
    from grim_jax.api import write_report
    from grim_jax.experiment.folder import Folder

    for folder in [Folder.open(path) for path in arguments.folders]:
        write_report(folder)
        _print_summary(folder.path)


def _ntk(arguments: argparse.Namespace) -> None:
    from grim_jax.api import write_report
    from grim_jax.experiment.folder import Folder
    from grim_jax.experiment.kernels import measure_kernels
    from grim_jax.report.tables import kernel_overview

    folder = Folder.open(arguments.folder)
    table = measure_kernels(folder, arguments.states, lambda line: print(line, file=sys.stderr))
    write_report(folder)
    print(kernel_overview(table).to_string(index=False))
    print(f"Report: {folder.path / 'report.html'}")


def _print_summary(path: Path) -> None:
    from grim_jax.experiment.folder import Folder
    from grim_jax.report.terminal import print_summary

    print_summary(Folder.open(path))


def _changes(arguments: argparse.Namespace) -> dict[str, Any]:
    return {k: v for k, v in vars(arguments).items() if k in settings.values(Config())}


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="grim-jax", description="Learn games in turn, without forgetting.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Any, text: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(command=function)
        return sub

    run = command("run", _run, "Train what the folder lacks, then write its report.")
    run.add_argument("--out", required=True, metavar="DIR", help="The run folder.")
    _add_settings(run, "--out DIR ")
    _add_settings(command("config", _config, "Print every setting as commented TOML."))
    report = command("report", _report, "Redraw a run's tables and report.")
    report.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="Run folders.")
    ntk = command("ntk", _ntk, "Add the kernel between a run's games to its report.")
    ntk.add_argument("folder", type=Path, metavar="DIR", help="A run folder.")
    ntk.add_argument("--states", type=int, default=64, metavar="N", help="Per game. Default 64.")

    arguments, extra = parser.parse_known_args([_spelt(word) for word in argv])
    if extra and extra[0].startswith("--"):
        raise unknown("flag", extra[0].partition("=")[0], map(_flag, settings.values(Config())))
    if extra:
        parser.error(f"unexpected argument {extra[0]!r}")
    return arguments


def _add_settings(parser: argparse.ArgumentParser, required: str = "") -> None:
    parser.usage = f"%(prog)s PRESET_OR_TOML {required}[--SETTING VALUE ...]"
    presets = ", ".join(preset_names())
    parser.add_argument("config", metavar="PRESET_OR_TOML", help=f"{presets}, or a TOML file.")
    groups: dict[str, Any] = {"": parser}
    for name, _, field in settings.walk(Config()):
        section = name.rpartition(".")[0]
        if section not in groups:
            groups[section] = parser.add_argument_group(section)
        many = get_origin(field.type) is tuple
        kind: Any = get_args(field.type)[0] if many else field.type
        words = {int: "N", float: "X", str: "NAME", bool: "true|false"}
        groups[section].add_argument(
            _flag(name),
            dest=name,
            nargs="*" if many else None,
            default=argparse.SUPPRESS,
            metavar="|".join(get_args(kind)) if get_origin(kind) is Literal else words[kind],
            help=field.metadata["doc"],
        )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _spelt(word: str) -> str:
    """A flag may have `_` for `-`, and any letter case. Its value is left alone."""
    flag, equals, value = word.partition("=")
    return _flag(flag[2:].lower()) + equals + value if word.startswith("--") else word
