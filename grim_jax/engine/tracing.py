"""Pass a stage's float settings as arguments, so that one program serves all their values.

A setting of 0 stays in the program, since it may switch a part off, as `beta` does.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from grim_jax.agents.config import EvalConfig, LearnerConfig
from grim_jax.generators.config import GeneratorConfig
from grim_jax.generators.gan import GAN

_SECTIONS = (LearnerConfig, GeneratorConfig, EvalConfig)


def hollow(stage: Any) -> tuple[Any, list[float]]:
    """The stage with None for each of those settings, and their values."""
    numbers: list[float] = []

    def take(value: Any) -> Any:
        if type(value) is not float or not value:
            return value
        numbers.append(value)
        return None

    return _map_settings(take, stage), numbers


def fill(shell: Any, numbers: Iterable[Any]) -> Any:
    """The inverse of `hollow`."""
    remaining = iter(numbers)
    return _map_settings(lambda value: next(remaining) if value is None else value, shell)


def _map_settings(change: Callable[[Any], Any], stage: Any) -> Any:
    result = copy.copy(stage)
    for field in dataclasses.fields(stage):
        value = getattr(stage, field.name)
        if isinstance(stage, _SECTIONS):
            value = change(value)
        elif isinstance(value, (GAN, *_SECTIONS)):
            value = _map_settings(change, value)
        object.__setattr__(result, field.name, value)
    return result
