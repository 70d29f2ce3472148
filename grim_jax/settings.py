"""Declare settings once; read and check them in one way, whether from TOML, flags or Python.

Stage keys hash only the settings that differ from their declared default, so that a new setting
leaves stored work alone. A released default therefore never changes: change a preset instead.
"""

import dataclasses
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from grim_jax.errors import InputError, unknown

T = TypeVar("T")

MAX_COUNT = 2_000_000_000
"""Compiled counters are int32. The margin leaves room to round a count up to whole iterations."""


def setting(default: T, doc: str, *, low: float | None = None, high: float = MAX_COUNT) -> T:
    """A dataclass field. Numbers must lie in [low, high], or be positive if `low` is not given."""
    return dataclasses.field(default=default, metadata={"doc": doc, "low": low, "high": high})


class Setting(NamedTuple):
    """One leaf of a config, under its dotted name."""

    name: str
    value: Any
    field: dataclasses.Field[Any]


def walk(config: Any, prefix: str = "") -> Iterator[Setting]:
    """Every setting of a config and of its sections."""
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            yield from walk(value, f"{prefix}{field.name}.")
        elif "doc" in field.metadata:
            yield Setting(prefix + field.name, value, field)


def values(config: Any) -> dict[str, Any]:
    """Every setting's value, by dotted name."""
    return {s.name: s.value for s in walk(config)}


def changed(config: Any) -> dict[str, Any]:
    """The settings that differ from their declared defaults."""
    return {s.name: s.value for s in walk(config) if s.value != s.field.default}


def dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested tables to dotted names, in lower case and with `_` for `-`."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = prefix + key.lower().replace("-", "_")
        entries = dotted(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
        if repeated := entries.keys() & flat.keys():
            raise InputError(f"{min(repeated)} is set twice")
        flat.update(entries)
    return flat


def override(config: T, changes: Mapping[str, Any]) -> T:
    """A copy of `config` with `changes` (nested or dotted) applied and every value checked."""
    current = {s.name: s for s in walk(config)}
    changes = dotted(changes)
    for name in changes:
        if name not in current:
            raise unknown("setting", name, current)
    checked = {name: _read(s, changes.get(name, s.value)) for name, s in current.items()}
    return _rebuild(config, checked, "")


def _rebuild(config: Any, flat: Mapping[str, Any], prefix: str) -> Any:
    fields = {}
    for field in dataclasses.fields(config):
        name, value = prefix + field.name, getattr(config, field.name)
        nested = dataclasses.is_dataclass(value)
        fields[field.name] = _rebuild(value, flat, f"{name}.") if nested else flat.get(name, value)
    return type(config)(**fields)


def _read(target: Setting, value: Any) -> Any:
    kind = target.field.type
    if get_origin(kind) is not tuple:
        return _read_item(target, kind, value)
    items = value if isinstance(value, list | tuple | range) else [value]
    return tuple(_read_item(target, get_args(kind)[0], item) for item in items)


def _read_item(target: Setting, kind: Any, value: Any) -> Any:
    if kind in (int, float):
        return _read_number(target, kind, value)
    if kind is str:
        if not isinstance(value, str):
            raise InputError(f"{target.name} must be text, not {value!r}")
        return value.strip()
    assert kind is bool or get_origin(kind) is Literal
    choices = {str(c).lower(): c for c in ((True, False) if kind is bool else get_args(kind))}
    word = str(value).strip().lower().replace("_", "-")
    if word not in choices:
        raise InputError(f"{target.name} must be one of {', '.join(choices)}, not {value!r}")
    return choices[word]


def _read_number(target: Setting, kind: type, value: Any) -> Any:
    def refuse(wanted: str) -> InputError:
        return InputError(f"{target.name} must be {wanted}, not {value}")

    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise refuse("a number")
    try:
        number = float(value)
    except (ValueError, OverflowError):
        raise refuse("a number") from None
    low, high = target.field.metadata["low"], target.field.metadata["high"]
    if not math.isfinite(number):
        raise refuse("a finite number")
    if kind is int and not number.is_integer():
        raise refuse("a whole number")
    if low is None and number <= 0:
        raise refuse("above 0")
    if low is not None and number < low:
        raise refuse(f"at least {low:,}")
    if number > high:
        raise refuse(f"at most {high:,}")
    return kind(number)
