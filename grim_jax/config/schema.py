"""A whole experiment's settings, and the checks that span several of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from grim_jax import settings
from grim_jax.agents.config import BaselineConfig, EvalConfig, TeacherConfig
from grim_jax.config.slurm import SlurmConfig
from grim_jax.consolidation.config import EWCConfig, LTMConfig, RegulariserConfig, ScratchConfig
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.tasks import task_name
from grim_jax.errors import InputError
from grim_jax.generators.config import GeneratorConfig, TilesConfig
from grim_jax.settings import Value, setting
from grim_jax.spec import SPECS, Spec

_OF_A_METHOD = ("teacher", "ltm", "generator", "tiles", "ewc", "regulariser", "scratch", "baseline")


@dataclass(frozen=True)
class Variant:
    """A named method with other settings."""

    name: str
    base: str
    changes: tuple[tuple[str, Value], ...]


@dataclass(frozen=True)
class Config:
    """Every setting of a run. Immutable: `override` gives a changed copy."""

    tasks: tuple[str, ...] = setting(
        ("atari/pong", "atari/boxing"), "The games, in order.", words=True
    )
    seeds: tuple[int, ...] = setting(
        (0, 1, 2), "Seeds, trained as one batch.", low=0, high=2**32 - 1
    )
    methods: tuple[str, ...] = setting(
        ("grim",),
        "none, noise, real, real-limited, ewc, online-ewc, repr, grim, grim-plus, joint, finetune, "
        "clear, progress-compress, packnet or a variant. As a flag, also FILE.py:NAME.",
        words=True,
    )
    until: Literal["teachers", "scratch", "end"] = setting(
        "end", "Where to stop. scratch trains only what the from-scratch test needs."
    )
    teachers: tuple[str, ...] = setting(
        (), "Take teachers from zoo, from this run folder, or from one policy file per game."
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
    regulariser: RegulariserConfig = RegulariserConfig()
    baseline: BaselineConfig = BaselineConfig()
    cycles: int = setting(1, "How often the whole sequence of games is met.", high=100)
    orders: int = setting(1, "Orders of the games: the one listed, then shuffled ones.", high=100)
    start_from: str = setting("", "An agent file from grim-jax export, to teach more games.")
    typed: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """The settings that a user has set, as opposed to a preset."""

    @property
    def family(self) -> str:
        return self.tasks[0].partition("/")[0]

    @property
    def spec(self) -> Spec:
        """That of a built-in family. A user's family has its own."""
        return SPECS[self.family]

    def override(self, changes: Mapping[str, object] | None = None, /, **more: object) -> "Config":
        """A copy with settings changed, nested as in TOML or dotted: `{"ltm.alpha": 0.5}`."""
        flat = settings.dotted({**(changes or {}), **more})
        tables: dict[str, dict[str, object]] = {}
        for key in [key for key in flat if key.startswith("variants.")]:
            # A dot ends the name, unless it is a decimal point, as in alpha-0.5.
            name, *inner = re.split(r"\.(?!\d)", key.removeprefix("variants."), maxsplit=1)
            tables.setdefault(method_key(name), {})["".join(inner)] = flat.pop(key)
        config = settings.override(self, flat)
        variants = {variant.name: variant for variant in self.variants}
        variants |= {name: _variant(name, table) for name, table in tables.items()}
        config = replace(
            config,
            tasks=tuple(task_name(task, self.family) for task in config.tasks),
            typed=self.typed.union(flat),
            methods=tuple(map(method_name, config.methods)),
            variants=tuple(variants.values()),
        )
        _check_list("tasks", config.tasks)
        _check_list("seeds", config.seeds)
        _check_list("methods", [method_key(name) for name in config.methods])
        for task in config.tasks:
            if task.partition("/")[0] != config.family:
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


def method_settings(owner: str, changes: Mapping[str, object]) -> dict[str, Value]:
    """The checked settings of a variant, or of a user's method."""
    flat = settings.dotted(changes)
    try:
        checked = settings.values(settings.override(Config(), flat))
    except InputError as error:
        raise InputError(f"{owner}: {error}") from None
    for name in flat:
        if name.partition(".")[0] not in _OF_A_METHOD:
            raise InputError(f"{owner} cannot set {name}, which all methods of a run share")
    return {name: checked[name] for name in sorted(flat)}


def _variant(name: str, table: dict[str, object]) -> Variant:
    base = table.pop("base", None)
    if not isinstance(base, str):
        raise InputError(f'variant {name} needs a base method, such as base = "grim"')
    return Variant(name, method_key(base), tuple(method_settings(f"variant {name}", table).items()))


def _check_list(name: str, items: Sequence[object]) -> None:
    if not items:
        raise InputError(f"{name} is empty")
    for i, item in enumerate(items):
        if item in items[:i]:
            raise InputError(f"{name} lists {item} twice")
