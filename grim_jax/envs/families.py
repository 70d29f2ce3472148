"""The built-in families of games, and finding a task's family among those and a user's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from grim_jax import frozen
from grim_jax.envs.atari import Atari
from grim_jax.envs.base import Env, Family
from grim_jax.envs.classic import PHYSICS, ClassicControl
from grim_jax.envs.compiled import CompiledEnv, Game
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.minatar import MinAtar
from grim_jax.envs.tasks import game_of, games_of, named
from grim_jax.errors import InputError, unknown
from grim_jax.spec import CLASSIC, MINATAR, Spec


@dataclass(frozen=True)
class Compiled:
    """A `Family` of games that are written in JAX."""

    spec: Spec
    game: Callable[[str, float], Game]
    """Given a name and the chance of a sticky action."""

    def games(self) -> list[str]:
        return games_of(self.spec.family)

    def make(self, game: str, config: EnvConfig) -> Env:
        return CompiledEnv(self.game(game, config.sticky_actions), config.time_limit)

    def identity(self, game: str, config: EnvConfig) -> dict[str, object]:
        return dict(frozen.changed(config, "env"))

    def settle(self, config: EnvConfig) -> EnvConfig:
        return config

    def notices(self, game: str, config: EnvConfig) -> list[str]:
        return []


BUILT_IN: dict[str, Family] = {
    "atari": Atari(),
    "minatar": Compiled(MINATAR, MinAtar),
    "gym": Compiled(CLASSIC, lambda game, sticky: ClassicControl(PHYSICS[game], sticky)),
}


def family_of(task: str, own: Sequence[Family] = ()) -> Family:
    """The family that has this task."""
    known, name = {**BUILT_IN, **by_name(own)}, task.partition("/")[0]
    if name not in known:
        advice = "One of your own needs its code: --families FILE.py:NAME, or families= in Python."
        raise unknown("family of games", name, known, advice)
    if named(task, name, known[name].games()) is None:
        raise unknown("game", task, [f"{name}/{game}" for game in known[name].games()])
    return known[name]


def by_name(own: Sequence[Family]) -> dict[str, Family]:
    for family in own:
        if not isinstance(getattr(family, "spec", None), Spec):
            raise InputError(
                f"a {type(family).__name__} is no family of games: "
                "make one with grim_jax.gymnasium_family or grim_jax.gymnax_family"
            )
    if len(families := {family.spec.family: family for family in own}) < len(own):
        raise InputError("two of your families have one name")
    return families


def make_env(task: str, config: EnvConfig, own: Sequence[Family] = ()) -> Env:
    return family_of(task, own).make(game_of(task), config)
