"""A whole experiment's settings, and the checks that span several of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from grim_jax import settings
from grim_jax.agents.config import EvalConfig, TeacherConfig
from grim_jax.config.slurm import SlurmConfig
from grim_jax.consolidation.config import EWCConfig, LTMConfig, ScratchConfig
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.tasks import spec_of, task_name
from grim_jax.errors import InputError
from grim_jax.generators.config import GeneratorConfig, TilesConfig
from grim_jax.settings import setting
from grim_jax.spec import Spec

MAX_LIST = 1024
"""The most seeds, or methods, in one command."""


@dataclass(frozen=True)
class Variant:
    """A named method with other settings."""

    name: str
    base: str
    changes: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Config:
    """Every setting of a run. Immutable: `override` gives a changed copy."""

    tasks: tuple[str, ...] = setting(("atari/pong", "atari/boxing"), "The games, in order.")
    seeds: tuple[int, ...] = setting(
        (0, 1, 2), "Seeds, trained as one batch.", low=0, high=2**32 - 1
    )
    methods: tuple[str, ...] = setting(
        ("grim",),
        "none, noise, real, real-limited, ewc, online-ewc, repr, grim, grim-plus or a variant. "
        "As a flag, also FILE.py:NAME.",
    )
    until: Literal["teachers", "scratch", "end"] = setting(
        "end", "Where to stop. scratch trains only what the from-scratch test needs."
    )
    teachers: tuple[str, ...] = setting(
        (), "Take teachers from this run folder, or from one policy file per game, in order."
    )
    checkpoint_seconds: float = setting(300.0, "Seconds between checkpoints of a stage.", low=0)
    tensorboard: bool = setting(False, "Whether to write TensorBoard logs in the run folder.")
    env: EnvConfig = EnvConfig()
    teacher: TeacherConfig = TeacherConfig()
    ltm: LTMConfig = LTMConfig()
    generator: GeneratorConfig = GeneratorConfig()
    eval: EvalConfig = EvalConfig()
    variants: tuple[Variant, ...] = ()
    ewc: EWCConfig = EWCConfig()
    scratch: ScratchConfig = ScratchConfig()
    slurm: SlurmConfig = SlurmConfig()
    tiles: TilesConfig = TilesConfig()

    @property
    def spec(self) -> Spec:
        return spec_of(self.tasks[0])

    def override(self, changes: Mapping[str, Any] | None = None, /, **more: Any) -> "Config":
        """A copy with settings changed, nested as in TOML or dotted: `{"ltm.alpha": 0.5}`."""
        flat = settings.dotted({**(changes or {}), **more})
        tables: dict[str, dict[str, Any]] = {}
        for key in [key for key in flat if key.startswith("variants.")]:
            # A dot ends the name, unless it is a decimal point, as in alpha-0.5.
            name, *inner = re.split(r"\.(?!\d)", key.removeprefix("variants."), maxsplit=1)
            tables.setdefault(method_key(name), {})["".join(inner)] = flat.pop(key)
        config = settings.override(self, flat)
        variants = {variant.name: variant for variant in self.variants}
        variants |= {name: _variant(name, table) for name, table in tables.items()}
        config = replace(
            config,
            tasks=tuple(map(task_name, config.tasks)),
            methods=tuple(map(method_name, config.methods)),
            variants=tuple(variants.values()),
        )
        _check_list("tasks", config.tasks)
        _check_list("seeds", config.seeds)
        _check_list("methods", [method_key(name) for name in config.methods])
        for task in config.tasks:
            if spec_of(task) != config.spec:
                raise InputError(
                    f"{config.tasks[0]} and {task} cannot share a network: "
                    "a run's games must all be of one family"
                )
        return config


def method_name(spelling: str) -> str:
    """A method's name in tables. The rule keeps it harmless in a path, a page or a spreadsheet."""
    name = spelling.strip().lower()
    if ".py:" in name:
        raise InputError(
            f"{spelling!r} names code, and a config never runs code. "
            f"Pass it on the command line: --methods {spelling}"
        )
    if not re.fullmatch(r"[a-z]([a-z0-9_-]|\.(?=[0-9])){0,149}", name):
        raise InputError(
            f"{spelling!r} cannot name a method: use a letter, "
            "then up to 149 letters, digits, decimal points, '-' or '_'"
        )
    return name


def method_key(spelling: str) -> str:
    """The form in which names are compared."""
    return method_name(spelling).replace("_", "-")


def method_settings(owner: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The checked settings of a variant, or of a user's method."""
    flat = settings.dotted(changes)
    try:
        checked = settings.values(settings.override(Config(), flat))
    except InputError as error:
        raise InputError(f"{owner}: {error}") from None
    for name in flat:
        if not name.startswith(("teacher.", "ltm.", "generator.", "tiles.", "ewc.", "scratch.")):
            raise InputError(f"{owner} cannot set {name}, which all methods of a run share")
    return {name: checked[name] for name in sorted(flat)}


def check(config: Config) -> None:
    """Refuse settings that are each in range but cannot work together."""
    teacher, ltm, generator = config.teacher, config.ltm, config.generator
    teacher.network.check(config.spec, "teacher.network")
    ltm.network.check(config.spec, "ltm.network")
    if teacher.algorithm == "pqn" and (teacher.envs * teacher.rollout) % teacher.batch_size:
        raise InputError(
            f"teacher.batch_size ({teacher.batch_size}) must divide teacher.envs x "
            f"teacher.rollout ({teacher.envs * teacher.rollout})"
        )
    if (
        teacher.algorithm == "dqn"
        and teacher.steps < teacher.learning_starts + teacher.update_period
    ):
        raise InputError(
            f"the teacher would never learn: teacher.steps ({teacher.steps:,}) must exceed "
            f"teacher.learning_starts ({teacher.learning_starts:,}) by teacher.update_period"
        )
    if ltm.steps < ltm.update_period:
        raise InputError(
            f"the LTM would never learn: ltm.steps ({ltm.steps}) is below "
            f"ltm.update_period ({ltm.update_period})"
        )
    name, seen = ("twin", teacher) if generator.feature_network == "twin" else ("LTM", ltm)
    judged = generator.kind == "gan" and generator.beta
    if judged and generator.feature_layer > seen.network.depth(config.spec):
        raise InputError(
            f"generator.feature_layer is {generator.feature_layer}, but the {name} has only "
            f"{seen.network.depth(config.spec)} hidden layers"
        )
    if not 1 <= len(generator.channels) <= 4:
        raise InputError("generator.channels must list from 1 to 4 numbers")


def _variant(name: str, table: dict[str, Any]) -> Variant:
    base = table.pop("base", None)
    if not isinstance(base, str):
        raise InputError(f'variant {name} needs a base method, such as base = "grim"')
    return Variant(name, method_key(base), tuple(method_settings(f"variant {name}", table).items()))


def _check_list(name: str, items: Sequence[Any]) -> None:
    if not items:
        raise InputError(f"{name} is empty")
    if len(items) > MAX_LIST:
        raise InputError(f"{name} has {len(items):,} entries, and the limit is {MAX_LIST:,}")
    for i, item in enumerate(items):
        if item in items[:i]:
            raise InputError(f"{name} lists {item} twice")
