"""From a task's name to its `Env`."""

from dataclasses import replace

from grim_jax.envs.atari import AtariEnv
from grim_jax.envs.base import Env
from grim_jax.envs.classic import PHYSICS, ClassicControl
from grim_jax.envs.compiled import CompiledEnv
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.minatar import MinAtar


def make_env(task: str, config: EnvConfig) -> Env:
    family, _, game = task.partition("/")
    if family == "atari":
        return AtariEnv(game, config.resolved())
    if family == "gym":
        return CompiledEnv(ClassicControl(PHYSICS[game], config.sticky_actions), config.time_limit)
    return CompiledEnv(MinAtar(game, config.sticky_actions), config.time_limit)


def unpadded(env: Env) -> Env:
    """A MinAtar game with only its own channels. Padding is always 0, so it only costs time."""
    if isinstance(env, CompiledEnv) and isinstance(env.game, MinAtar):
        return replace(env, game=env.game.unpadded())
    return env
