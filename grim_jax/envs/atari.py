"""The Atari family."""

from dataclasses import replace
from importlib.util import find_spec

from grim_jax import frozen
from grim_jax.envs.base import Env
from grim_jax.envs.cartridges import cartridge
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.emulators import Emulators
from grim_jax.envs.host import HostEnv
from grim_jax.envs.tasks import games_of
from grim_jax.errors import InputError
from grim_jax.spec import ATARI

ENVPOOL_ROWS = 210
"""envpool reads this many rows of any screen."""


class Atari:
    """A `Family`."""

    spec = ATARI

    def games(self) -> list[str]:
        return games_of(ATARI.family)

    def make(self, game: str, config: EnvConfig) -> Env:
        emulators = Emulators(game, self._for_game(game, config))
        return HostEnv(emulators, ATARI, cartridge(game).distinct_actions, config.life_loss)

    def identity(self, game: str, config: EnvConfig) -> dict[str, object]:
        if config.backend != "auto":
            config = self._for_game(game, config)
        usual = config.fire == config.emulators_fire
        return dict(frozen.changed(replace(config, fire="auto") if usual else config, "env"))

    def settle(self, config: EnvConfig) -> EnvConfig:
        installed = config.backend != "ale" and find_spec("envpool") is not None
        if config.backend == "envpool" and not installed:
            raise InputError("envpool is not installed: install it, or set env.backend to ale")
        if config.fire == "before-noops" and installed:
            raise InputError("envpool cannot press FIRE before-noops: set env.backend to ale")
        fire = "after-noops" if config.fire == "auto" else config.fire
        return replace(config, backend="envpool" if installed else "ale", fire=fire)

    def notices(self, game: str, config: EnvConfig) -> list[str]:
        if self._for_game(game, config) == self.settle(config):
            return []
        return [
            f"atari/{game} runs on the ale emulator: its screen has {cartridge(game).rows} rows, "
            f"and envpool would show only {ENVPOOL_ROWS}."
        ]

    def _for_game(self, game: str, config: EnvConfig) -> EnvConfig:
        config = self.settle(config)
        return config if cartridge(game).rows == ENVPOOL_ROWS else replace(config, backend="ale")
