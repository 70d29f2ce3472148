"""A grid of settings as variants, so that its points share every stage that they can."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from grim_jax.config.schema import Config, method_settings
from grim_jax.errors import InputError
from grim_jax.execution.schedule import wanted
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from grim_jax.pipeline.recipe import Recipe
from grim_jax.pipeline.user_code import Code
from grim_jax.settings import Value, dotted

MAX_POINTS = 256
Grid = Mapping[str, Sequence[object]]


class Sweep(NamedTuple):
    config: Config
    """Its methods are the points."""
    notices: list[str]


def expand(config: Config, grid: Grid, code: Code) -> Sweep:
    """Each method at each point of `grid`. It is not repeated for a setting that it never reads."""
    grid = {
        name: list(values)
        if isinstance(values, Iterable) and not isinstance(values, str)
        else [values]
        for name, values in dotted(grid).items()
    }
    config = config.override({name: values[0] for name, values in grid.items() if len(values) == 1})
    grid = {name: values for name, values in grid.items() if len(values) != 1}
    if not grid or min(map(len, grid.values())) < 2:
        raise InputError("a sweep needs a setting with several values, such as --ltm.alpha 0.3 0.5")
    count = len(config.methods) * math.prod(map(len, grid.values()))
    if count > MAX_POINTS:
        raise InputError(f"the sweep has {count:,} points, and the limit is {MAX_POINTS}")
    combinations = (dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values()))
    everywhere = [method_settings("a sweep", changes) for changes in combinations]
    for i, changes in enumerate(everywhere):
        if changes in everywhere[:i]:
            raise InputError(f"the sweep lists {point_name(config.methods[0], changes)} twice")
    points, notices, unread = {}, [], set(everywhere[0])
    for method in config.methods:
        read = _read_by(method, everywhere, config, code)
        for changes, names in zip(everywhere, read, strict=True):
            mine = {name: value for name, value in changes.items() if name in names}
            points[point_name(method, mine) if mine else method] = method, mine
        never = set(everywhere[0]).difference(*read)
        unread &= never
        notices += [
            f"{method} never reads {name}, so it runs with one value." for name in sorted(never)
        ]
    if unread:
        raise InputError(
            f"{min(unread)} is never read by {' or '.join(config.methods)} with these settings, "
            "so its values would all give one result. Sweep another setting or method"
        )
    variants = {name: {"base": base, **mine} for name, (base, mine) in points.items() if mine}
    return Sweep(config.override(methods=list(points), variants=variants), notices)


def point_name(method: str, changes: Mapping[str, Value]) -> str:
    words = [method]
    for name, value in changes.items():
        words += [name.replace(".", "-"), *map(str, value if isinstance(value, tuple) else [value])]
    return "-".join(words).replace("+", "").replace("_", "-").lower()


def as_point(method: str, settings: Mapping[str, Value]) -> tuple[str, dict[str, Value]]:
    """The inverse of `point_name`, given the method's settings. Any other has no swept values."""
    swept: dict[str, Value] = {}
    for name in sorted(settings, reverse=True):
        if method.endswith(ending := point_name("", {name: settings[name]})):
            method, swept = method.removesuffix(ending), {name: settings[name], **swept}
    return method, swept


def _read_by(
    method: str, points: Sequence[Mapping[str, Value]], config: Config, code: Code
) -> list[set[str]]:
    """For each point, the settings whose other values would give it other stages."""
    chosen = MethodTable(config, *code).choices(method)
    switched_off = {name for name, value in chosen.defining.items() if not value}
    found = []
    for changes in points:
        mine = {name: value for name, value in changes.items() if name not in switched_off}
        variants = {"a-point": {"base": method, **mine}}
        recipe = MethodTable(config.override(variants=variants), *code).recipe(
            "a-point", checked=False
        )
        recipe.distiller.check()  # Planning needs it.
        found.append((changes, recipe, _keys(recipe)))
    return [
        {
            name
            for other, _, theirs in found
            for name in point
            if ours != theirs and {**point, name: 0} == {**other, name: 0}
            if _takes_effect(name, recipe)
        }
        for point, recipe, ours in found
    ]


def _keys(recipe: Recipe) -> list[str]:
    until = recipe.config.until
    return [node.key for node, _ in wanted({"": plan(recipe, until == "scratch")}, until)]


def _takes_effect(name: str, recipe: Recipe) -> bool:
    """False for a setting that is in a stage's key though another setting leaves it unused."""
    config, (section, _, leaf) = recipe.config, name.partition(".")
    screen, flags = recipe.family.spec.is_screen, recipe.family.spec.dtype == "bool"
    learner = config.teacher if section == "teacher" else config.ltm
    elephant, ours = learner.network.activation == "elephant", not recipe.trained.own_algorithm
    dqn, pqn = (ours and config.teacher.algorithm == kind for kind in ("dqn", "pqn"))
    optimised = ours or section != "teacher"
    needs = {
        "teacher.replay_size teacher.update_period": dqn,
        "teacher.learning_starts teacher.target_period": dqn,
        "teacher.epochs teacher.trace": pqn,
        "teacher.rollout": not dqn,
        "teacher.discount teacher.batch_size": ours,
        "optimiser learning_rate schedule max_gradient_norm": optimised,
        "rmsprop_decay rmsprop_eps rmsprop_start": optimised and learner.optimiser == "rmsprop",
        "network.elephant_a network.elephant_d": elephant,
        "network.spaced_biases": not elephant,
        "network.bias_spread": elephant or learner.network.spaced_biases,
        "ltm.normalisation_states": not recipe.distiller.objective.raw,
        "ltm.temperature": config.ltm.loss == "kl",
        "generator.feature_layer generator.feature_network": bool(config.generator.beta),
        "generator.background generator.sparse": screen,
        "generator.channels generator.critic_channels": screen,
        "generator.hidden": not screen,
        "tiles.size tiles.codes": not flags,
    }
    return all(met for names, met in needs.items() if {name, leaf} & set(names.split()))
