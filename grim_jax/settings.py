"""Declare settings once; read and check them in one way, whether from TOML, flags or Python.

A new setting also gets a line in `frozen.toml`, with the value that keeps earlier results.
"""

import dataclasses
import math
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from types import UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from grim_jax.errors import InputError, unknown

type Value = bool | int | float | str | tuple[Value, ...]

MAX_COUNT = 2_000_000_000
"""Compiled counters are int32. The margin leaves room to round a count up to whole iterations."""
MAX_LIST = 1024
"""The most entries in a list, such as the seeds or methods of one command."""


def setting[T](
    default: T, doc: str, *, low: float | None = None, high: float = MAX_COUNT, words: bool = False
) -> T:
    """A dataclass field. Numbers must lie in [low, high], or be positive if `low` is not given.

    Args:
        words: Whether commas separate a list's entries, as they always do between numbers.
    """
    facts = {"doc": doc, "low": low, "high": high, "words": words}
    return dataclasses.field(default=default, metadata=facts)


class Traced:
    """A dataclass whose floats, other than 0, reach compiled code as arguments."""


class Setting(NamedTuple):
    """One leaf of a config, under its dotted name."""

    name: str
    value: Value
    field: dataclasses.Field[object]


def walk(config: Any, prefix: str = "") -> Iterator[Setting]:
    """Every setting of a config and of its sections."""
    for field in dataclasses.fields(config):
        value: Value = getattr(config, field.name)
        if "doc" in field.metadata:
            yield Setting(prefix + field.name, value, field)
        elif dataclasses.is_dataclass(value):
            yield from walk(value, f"{prefix}{field.name}.")


def values(config: object) -> dict[str, Value]:
    """Every setting's value, by dotted name."""
    return {s.name: s.value for s in walk(config)}


def dotted(table: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """Flatten nested tables to dotted names, in lower case and with `_` for `-`."""
    flat: dict[str, object] = {}
    for key, value in table.items():
        name = prefix + key.lower().replace("-", "_")
        entries = dotted(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
        if repeated := entries.keys() & flat.keys():
            raise InputError(f"{min(repeated)} is set twice")
        flat.update(entries)
    return flat


def override[T](config: T, changes: Mapping[str, object]) -> T:
    """A copy of `config` with `changes` (nested or dotted) applied and every value checked."""
    current = {s.name: s for s in walk(config)}
    changes = dotted(changes)
    for name in changes:
        if name not in current:
            raise unknown("setting", name, current)
    checked = {name: _read(s, changes.get(name, s.value)) for name, s in current.items()}
    return _rebuild(config, checked, "")


def _rebuild(config: Any, flat: Mapping[str, Value], prefix: str) -> Any:
    fields = {}
    for field in dataclasses.fields(config):
        name, value = prefix + field.name, getattr(config, field.name)
        nested = dataclasses.is_dataclass(value)
        fields[field.name] = _rebuild(value, flat, f"{name}.") if nested else flat.get(name, value)
    return type(config)(**fields)


def _read(target: Setting, value: object) -> Value:
    kind = target.field.type
    value = getattr(value, "tolist", lambda: value)()  # An array, or a NumPy scalar.
    if get_origin(kind) not in (tuple, UnionType):
        return _read_item(target, kind, value)
    kind, items = get_args(kind)[0], list[Value]()
    for item in _entries(target, kind, value):
        if len(items) == MAX_LIST:
            raise InputError(f"{target.name} has too many entries: the limit is {MAX_LIST:,}")
        items.append(_read_item(target, kind, item))
    one_or_several = get_origin(target.field.type) is UnionType
    return items[0] if one_or_several and len(items) == 1 else tuple(items)


def _entries(target: Setting, kind: object, value: object) -> Iterable[object]:
    """A list's entries. Text may hold several, as `0,1,2`, `[0, 1]` and `0-4` do."""
    for item in value if isinstance(value, list | tuple | range) else [value]:
        if not isinstance(item, str) or (kind is str and not target.field.metadata["words"]):
            yield item
            continue
        if kind is int and re.fullmatch(r"\d{1,3}(,0\d\d)+", item):  # 1,024 is one number.
            yield item
            continue
        for word in filter(None, map(str.strip, item.strip().strip("[]").split(","))):
            if kind is int and (ends := re.fullmatch(r"(\d{1,10})-(\d{1,10})", word)):
                if int(ends[1]) > int(ends[2]):
                    raise InputError(f"{target.name} has the range {word}, which runs backwards")
                yield from range(int(ends[1]), int(ends[2]) + 1)
            else:
                yield word


def _read_item(target: Setting, kind: object, value: object) -> Value:
    if kind in (int, float):
        number = _read_number(target, value, whole=kind is int)
        return int(number) if kind is int else number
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


def _read_number(target: Setting, value: object, whole: bool) -> float:
    def refuse(wanted: str) -> InputError:
        return InputError(f"{target.name} must be {wanted}, not {value}")

    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise refuse("a number")
    try:
        number = _count(value) if whole and isinstance(value, str) else float(value)
    except (ValueError, OverflowError):
        raise refuse("a number") from None
    low, high = target.field.metadata["low"], target.field.metadata["high"]
    if not math.isfinite(number):
        raise refuse("a finite number")
    if whole and not number.is_integer():
        raise refuse("a whole number")
    if low is None and number <= 0:
        raise refuse("above 0")
    if low is not None and number < low:
        raise refuse(f"at least {low:,}")
    if number > high:
        raise refuse(f"at most {high:,}")
    return number


def _count(text: str) -> float:
    """Also as people write counts: 20M, 1.5m, 500k or 1,000,000."""
    if short := re.fullmatch(r"(\d*\.?\d+) ?([km])", text.strip().lower()):
        return float(Decimal(short[1]) * {"k": 10**3, "m": 10**6}[short[2]])
    grouped = re.fullmatch(r"\d{1,3}(,\d{3})+", text.strip())
    return float(text.replace(",", "") if grouped else text)
