"""Pass a stage's float settings as arguments, so that one program serves all their values.

A setting of 0 stays in the program, since it may switch a part off, as `beta` does.
"""

import copy
from collections.abc import Callable, Iterable

from grim_jax.settings import Traced


def without_floats[T](stage: T) -> tuple[T, list[float]]:
    """The stage with None for each of those settings, and their values."""
    numbers: list[float] = []

    def take(value: object) -> object:
        if type(value) is not float or not value:
            return value
        numbers.append(value)
        return None

    return _map_settings(take, stage), numbers


def with_floats[T](shell: T, numbers: Iterable[object]) -> T:
    """The inverse of `without_floats`."""
    remaining = iter(numbers)
    return _map_settings(lambda value: next(remaining) if value is None else value, shell)


def _map_settings[T](change: Callable[[object], object], holder: T) -> T:
    result = copy.copy(holder)
    for name, value in vars(holder).items():
        if isinstance(value, Traced):
            value = _map_settings(change, value)
        elif isinstance(holder, Traced):
            value = change(value)
        object.__setattr__(result, name, value)
    return result
