"""A grid of settings as variants, so that its points share every stage that they can."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from grim_jax.config.schema import Config, method_settings
from grim_jax.errors import InputError

MAX_POINTS = 256


def sweep_config(config: Config, grid: Mapping[str, Sequence[Any]]) -> Config:
    """`config` with each of its methods at each point of `grid`."""
    if not grid:
        raise InputError("a sweep needs a setting with several values, such as --ltm.alpha 0.3 0.5")
    points = len(config.methods) * math.prod(map(len, grid.values()))
    if points > MAX_POINTS:
        raise InputError(f"the sweep has {points:,} points, and the limit is {MAX_POINTS}")
    variants = {}
    for method, *values in itertools.product(config.methods, *grid.values()):
        changes = method_settings("a sweep", dict(zip(grid, values, strict=True)))
        words = [f"{name.replace('.', '-')}-{value}" for name, value in changes.items()]
        name = "-".join([method, *words]).replace("+", "").replace("_", "-").lower()
        if name in variants:
            raise InputError(f"the sweep lists {name} twice")
        variants[name] = {"base": method, **changes}
    return config.override(methods=list(variants), variants=variants)
