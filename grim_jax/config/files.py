"""Configs as TOML: the presets, users' files, and the resolved copy in a run folder."""

import itertools
import os
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from importlib import resources
from pathlib import Path

import tomli_w

from grim_jax import frozen, settings, zoo
from grim_jax.config.schema import Config
from grim_jax.errors import InputError, unknown

_PRESETS = resources.files(__package__) / "presets"
_BASES = {"atari": "paper", "minatar": "quickstart", "gym": "classic"}
"""The preset that fills in what a file leaves out, by the family of its games."""


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir())


def preset(name: str | os.PathLike[str], /, **changes: object) -> Config:
    """The config of a preset, or of a TOML file, with `changes` as in `Config.override`."""
    known = str(name).strip().lower().replace("_", "-")
    if known in preset_names():
        table = tomllib.loads((_PRESETS / f"{known}.toml").read_text("utf-8"))
        base = preset(table.pop("preset")) if "preset" in table else Config()
        return _apply(replace(base.override(table), typed=frozenset()), changes)
    if not (path := Path(name).expanduser()).is_file() and not path.suffix:
        raise unknown("preset", str(name), preset_names(), "A TOML file will also do.")
    return _read_file(path, changes)


def base_preset(family: str) -> Config:
    """The usual settings for a family of games. Dense layers suit any family of a user's."""
    return preset(_BASES.get(family, "classic"))


def to_toml(config: Config) -> str:
    """Every setting, each under its description."""
    lines = []
    ordered = sorted(settings.walk(config), key=lambda s: "." in s.name)
    sections: dict[str, list[settings.Setting]] = {}
    for section, group in itertools.groupby(ordered, lambda s: s.name.rpartition(".")[0]):
        sections.setdefault(section, []).extend(group)
    for section in sorted(sections, key=lambda name: [*sections].index(name.partition(".")[0])):
        lines += ["", f"[{section}]"] if section else []
        for s in sections[section]:
            lines += [f"# {s.field.metadata['doc']}", f"{s.field.name} = {_literal(s.value)}"]
    for variant in config.variants:
        lines += ["", f"[variants.{_literal(variant.name)}]", f"base = {_literal(variant.base)}"]
        lines += [f"{name} = {_literal(value)}" for name, value in variant.changes]
    return "\n".join(lines) + "\n"


def _literal(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").strip()


def _read_file(path: Path, changes: Mapping[str, object]) -> Config:
    try:
        table = settings.dotted(tomllib.loads(path.read_text("utf-8-sig")))
        if not table:
            raise InputError("it holds no settings")
        if "preset" in table:
            name = str(table.pop("preset")).strip().lower().replace("_", "-")
            if name not in preset_names():
                raise unknown("preset", name, preset_names())
            config = _apply(preset(name), table)
        elif table.keys() >= frozen.FIRST_NAMES:  # Printed whole, so it lacks only later settings.
            config = replace(Config().override({**frozen.DEFAULTS, **table}), typed=frozenset())
        else:
            tasks = changes.get("tasks", table.get("tasks", "minatar/breakout"))
            near = Config().override(tasks=table.get("tasks", tasks))
            config = _apply(base_preset(near.override(tasks=tasks).family), table)
        beside = [
            file if _in_zoo(file, path.parent) else str(path.parent / Path(file).expanduser())
            for file in config.teachers
        ]
        config = replace(config, teachers=tuple(beside))
        if config.start_from and not _in_zoo(config.start_from, path.parent):
            agent = path.parent / Path(config.start_from).expanduser()
            config = replace(config, start_from=str(agent))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    return _apply(config, changes)


def _in_zoo(name: str, folder: Path) -> bool:
    mine = (folder / name).is_file() or (folder / name / "manifest.json").exists()
    return zoo.is_named(name) and not mine


def _apply(base: Config, changes: Mapping[str, object]) -> Config:
    config = base.override(changes)
    if config.family != base.family and config.family in ("atari", "minatar"):
        raise InputError(
            f"{config.tasks[0]} needs other networks than these, which are for {base.family}: "
            f"start from a preset such as {_BASES[config.family]}"
        )
    return config
