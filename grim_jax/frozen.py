"""Each setting's first released default, from `frozen.toml`.

Keys and stored files are read against these, so declared defaults and presets are free to change.
"""

import tomllib
from importlib import resources

from grim_jax import settings

_TABLES = tomllib.loads((resources.files(__package__) / "frozen.toml").read_text("utf-8"))
FIRST_NAMES = frozenset(settings.dotted(_TABLES["format-1"]))
"""A file that sets all of these was printed whole by some release."""
DEFAULTS: dict[str, object] = {
    name: tuple(value) if isinstance(value, list) else value
    for table in _TABLES.values()
    for name, value in settings.dotted(table).items()
}


def changed(section: object, name: str) -> dict[str, settings.Value]:
    """The settings of the section `name` that differ from their frozen defaults."""
    values = settings.values(section).items()
    return {key: value for key, value in values if value != DEFAULTS[f"{name}.{key}"]}


def defaults(name: str) -> dict[str, object]:
    """Those of one section."""
    inside = [key for key in DEFAULTS if key.startswith(f"{name}.")]
    return {key.removeprefix(f"{name}."): DEFAULTS[key] for key in inside}
