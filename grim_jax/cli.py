"""The `grim-jax` command line. JAX is imported only once a command needs it."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NoReturn, get_args, get_origin

from grim_jax import settings, zoo
from grim_jax.config.files import preset, preset_names, to_toml
from grim_jax.config.schema import Config
from grim_jax.errors import InputError, RunError, unknown

_SETTINGS = {setting.name: setting.field for setting in settings.walk(Config())}
_PROTOCOL = [f"env.{name}" for name in ("backend", "sticky_actions", "noop_max", "fire")]
_PROTOCOL += ["env.fire_after_life_loss"]
_PROTOCOL += [name for name in _SETTINGS if name.startswith("eval.")]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when done, 2 for bad input, 1 for another failure and 130 if interrupted."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _call(**_parse(sys.argv[1:] if argv is None else argv))
    except (InputError, RunError, OSError) as error:
        print(f"grim-jax: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("grim-jax: interrupted. Repeat the command to go on.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, usual)
    return 0


def _call(command: str, **arguments: Any) -> None:
    names = _SETTINGS if "config" in arguments else _PROTOCOL
    changes = {name: arguments.pop(name) for name in names if name in arguments}
    if command == "config":
        print(to_toml(preset(arguments["config"], **changes)), end="")
        return

    if command == "zoo":
        print(zoo.listing())
        return

    if command in ("run", "scratch", "sweep"):
        # SOAP's matrices are small, and spare OpenBLAS threads spin on a core that XLA needs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from grim_jax import commands
    from grim_jax.engine.compiling import keep_programs, pinned
    from grim_jax.engine.threefry import use_fewer_kernels

    keep_programs()
    use_fewer_kernels()
    if command == "sweep":
        lists = {k: v for k, v in changes.items() if get_origin(_SETTINGS[k].type) is not tuple}
        arguments["grid"] = grid = {k: v for k, v in map(_axis, lists.items()) if len(v) > 1}
        changes = {k: v[0] if k in lists else v for k, v in changes.items() if k not in grid}
    if command == "scratch":
        changes |= {"until": "scratch"}
    takes_settings = command in ("run", "scratch", "sweep", "submit", "eval", "import-teacher")
    renamed = {"eval": "evaluate", "scratch": "run", "import-teacher": "import_teacher"}
    function = getattr(commands, renamed.get(command, command))
    with pinned():
        function(**arguments, **({"changes": changes} if takes_settings else {}))


def _axis(typed: tuple[str, list[str]]) -> tuple[str, list[str]]:
    """A sweep's values. Commas separate them too, unless they are inside brackets."""
    name, words = typed
    if len(words) == 1 and re.fullmatch(r"\d{1,3}(,\d{3})+", words[0]):
        raise InputError(f"{name} {words[0]} could be one value or several: leave out its commas")
    if len(words) == 1 and not words[0].startswith("["):
        return name, words[0].split(",")
    return name, [word.strip(",") for word in words]


def _parse(argv: Sequence[str]) -> dict[str, Any]:
    parser = _Parser(prog="grim-jax", description="Learn games in turn, without forgetting.")
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    def own_code(sub: argparse.ArgumentParser, methods: bool = True) -> None:
        code: dict[str, Any] = {"nargs": "+", "default": (), "metavar": "FILE.py:NAME"}
        sub.add_argument("--families", help="Families of games of your own.", **code)
        if methods:
            sub.add_argument("--methods", help="Your methods, for their networks.", **code)

    def on_policy(name: str, text: str) -> argparse.ArgumentParser:
        sub, what = command(name, text), "A run folder, a policy file, or a name such as zoo:krull."
        sub.add_argument("folder", type=_path, metavar="DIR", help=what)
        games = "The games for a policy file. By default, those that it names."
        sub.add_argument("--tasks", nargs="+", default=(), metavar="NAME", help=games)
        return sub

    def from_config(name: str, text: str) -> argparse.ArgumentParser:
        sub, out = command(name, text), "" if name == "config" else "--out DIR "
        sub.usage = f"%(prog)s PRESET_OR_TOML {out}[--SETTING VALUE ...]"
        presets = f"{', '.join(preset_names())}, or a TOML file."
        sub.add_argument("config", metavar="PRESET_OR_TOML", help=presets)
        if out:
            sub.add_argument(
                "--out", required=True, type=_path, metavar="DIR", help="The run folder."
            )
            own_code(sub, methods=False)
        names = [n for n in _SETTINGS if name in ("submit", "config") or "slurm." not in n]
        _add_settings(sub, names, several=name == "sweep")
        return sub

    def on_folder(name: str, text: str) -> argparse.ArgumentParser:
        sub = command(name, text)
        sub.add_argument("folder", type=_path, metavar="DIR", help="A run folder.")
        return sub

    from_config("run", "Train what the folder lacks, then write its report.")
    from_config("sweep", "Run a grid over each setting that is given several values.")
    from_config("scratch", "Test generators: teach a fresh network from their states alone.")
    submit = from_config("submit", "Send what the folder lacks to Slurm, one job per stage.")
    submit.add_argument("--dry-run", action="store_true", help="Only print the plan.")
    on_folder("status", "Show each stage as done, running, waiting or failed.")
    from_config("config", "Print every setting as commented TOML.")
    report = command("report", "Draw one report, over a run or several.")
    report.add_argument("folders", nargs="+", type=_path, metavar="DIR", help="Run folders.")
    where = "Where to write. By default the run folder, or for several, the first's comparison/."
    report.add_argument("--out", type=_path, metavar="DIR", help=where)
    compared = "The method that the others are compared with. By default none, or the first."
    report.add_argument("--baseline", metavar="NAME", help=compared)
    dropping = "Write new tables though they lack results whose stages were deleted."
    report.add_argument("--force", action="store_true", help=dropping)
    report.add_argument("--latex", action="store_true", help="Write summary.tex, for a paper.")
    export = on_folder("export", "Write an agent file, which --start-from teaches more games.")
    export.add_argument("--out", required=True, type=_path, metavar="NPZ", help="The agent file.")
    which = "Needed if the run has several. One of your own is FILE.py:NAME."
    export.add_argument("--method", metavar="NAME", help=which)
    export.add_argument("--seed", type=int, metavar="N", help="By default, the first.")
    own_code(export)
    command("zoo", "List the trained Atari teachers, and the agent, that come with the package.")
    foreign = command("import-teacher", "Make a policy file of a Stable-Baselines3 or CleanRL DQN.")
    foreign.add_argument("file", type=_path, metavar="FILE", help="Its .zip or .cleanrl_model.")
    foreign.add_argument("--task", required=True, metavar="NAME", help="Its Atari game.")
    foreign.add_argument("--out", required=True, type=_path, metavar="NPZ", help="The policy file.")
    _add_settings(foreign, _PROTOCOL)
    own_code(rescore := on_policy("eval", "Score a run or a policy, under other rules if given."))
    _add_settings(rescore, _PROTOCOL)
    play = on_policy("play", "Write a GIF of each game, before and after the next is learnt.")
    own_code(play, methods=False)
    shown = "By default, all. One with a network of your own needs FILE.py:NAME."
    play.add_argument("--methods", nargs="+", default=(), metavar="NAME", help=shown)
    play.add_argument("--out", type=_path, metavar="GIF", help="Its GIF. By default, NAME.gif.")
    play.add_argument("--seed", type=int, metavar="N", help="By default, the first.")
    play.add_argument("--steps", type=int, default=300, metavar="N", help="At most. Default 300.")
    ntk = on_folder("ntk", "Add the kernel between a run's games to its report.")
    own_code(ntk)
    ntk.add_argument("--states", type=int, default=64, metavar="N", help="Per game. Default 64.")
    units = on_folder("plasticity", "Measure dormant units and feature rank after each game.")
    own_code(units)
    units.add_argument(
        "--states", type=int, default=512, metavar="N", help="Per game. Default 512."
    )

    check = command("check", "Compare each kind of stage with the CPU's, and print its rates.")
    sizes = "The sizes of batch to try. Default 1 4 16."
    check.add_argument("--seeds", nargs="+", type=int, default=(1, 4, 16), metavar="N", help=sizes)
    some = "Such as atari-dqn or minatar-ltm. By default, all."
    check.add_argument("--stages", nargs="+", default=(), metavar="NAME", help=some)
    check.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    check.add_argument("--out", type=_path, metavar="CSV", help="Where to write the table too.")

    arguments, extra = parser.parse_known_args(_joined([_spelt(word) for word in argv]))
    if extra and extra[0].startswith("--"):
        flags = commands.choices[arguments.command]._option_string_actions
        raise unknown("flag", extra[0].partition("=")[0], flags)
    if extra:
        parser.error(f"unexpected argument {extra[0]!r}")
    return vars(arguments)


def _add_settings(parser: argparse.ArgumentParser, names: list[str], several: bool = False) -> None:
    groups: dict[str, Any] = {"": parser}
    for name in names:
        section, field = name.rpartition(".")[0], _SETTINGS[name]
        if section not in groups:
            groups[section] = parser.add_argument_group(section)
        many, per_game = (get_origin(field.type) is origin for origin in (tuple, UnionType))
        kind: Any = get_args(field.type)[0] if many or per_game else field.type
        words = {int: "N", float: "X", str: "NAME", bool: "true|false"}
        bare: dict[str, Any] = (
            {"nargs": "?", "const": "true"} if kind is bool and not several else {}
        )
        groups[section].add_argument(
            _flag(name),
            dest=name,
            default=argparse.SUPPRESS,
            metavar="|".join(get_args(kind)) if get_origin(kind) is Literal else words[kind],
            help=field.metadata["doc"],
            **(bare or {"nargs": "*" if many else "+" if several else None}),
        )


def _joined(words: list[str]) -> list[str]:
    """A value for each game as one word, so that its flag cannot swallow the preset after it."""
    per_game = [_flag(n) for n, field in _SETTINGS.items() if get_origin(field.type) is UnionType]
    joined: list[str] = []
    for word in words:
        follows = words[0] != "sweep" and len(joined) > 1 and joined[-2] in per_game
        if follows and re.fullmatch(r"[\d.][\d.,e-]*", word):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return joined


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _spelt(word: str) -> str:
    """A flag may have `_` for `-`, and any letter case. Its value is left alone."""
    flag, equals, value = word.partition("=")
    return _flag(flag[2:].lower()) + equals + value if word.startswith("--") else word
