"""Pools of Atari emulators, from envpool or from ale-py."""

from dataclasses import dataclass

import numpy as np

from grim_jax.envs.cartridges import FIRE, cartridge
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.host import Output, Pool


@dataclass(frozen=True)
class Emulators:
    """An `Opener`."""

    game: str
    config: EnvConfig

    def __call__(self, seeds: np.ndarray, threads: int, once: bool = False) -> Pool:
        given = self.game, self.config, seeds, threads
        pool: Pool = _Envpool(*given, once) if self.config.backend == "envpool" else _Ale(*given)
        fires = self.config.fire_after_life_loss and FIRE in cartridge(self.game).distinct_actions
        return _FireAfterLifeLoss(pool) if fires else pool


def envpool_name(game: str) -> str:
    return "".join(word.capitalize() for word in game.split("_")) + "-v5"


class _Envpool:
    """With `once`, a game that has ended is stepped no more, and repeats its last output."""

    def __init__(
        self, game: str, config: EnvConfig, seeds: np.ndarray, threads: int, once: bool
    ) -> None:
        import envpool

        self._places, self._once = _places(game), once
        self._pool = envpool.make(
            envpool_name(game),
            env_type="gymnasium",
            env_seed=seeds.tolist(),
            use_fire_reset=config.fire != "never",
            max_episode_steps=config.time_limit,
            **_common(config, len(seeds), threads),
        )

    def reset(self) -> Output:
        frames, info = self._pool.reset()
        self._last = _opening(frames, info["lives"])
        return self._last

    def step(self, actions: np.ndarray) -> Output:
        over = np.logical_or(self._last.game_over, self._last.out_of_time) & self._once
        if (rows := np.flatnonzero(~over).astype(np.int32)).size:
            frames, reward, _, cut, info = self._pool.step(self._places[actions[rows]], rows)
            # When the game and the time end together, envpool reports the ending only in `info`.
            stepped = Output(frames[:, -1], reward, info["terminated"], cut, info["lives"])
            self._last = Output(*map(np.copy, self._last))
            for whole, part in zip(self._last, stepped, strict=True):
                whole[rows] = part
        return self._last


class _Ale:
    """ale-py presses FIRE before the no-ops. To press it after them, we take the first step."""

    def __init__(self, game: str, config: EnvConfig, seeds: np.ndarray, threads: int) -> None:
        from ale_py.vector_env import AtariVectorEnv

        self._places, self._seeds, self._fires = _places(game), seeds, config.fire == "after-noops"
        self._opening, self._over = np.ones(len(seeds), bool), np.zeros(len(seeds), bool)
        self._pool = AtariVectorEnv(
            game,
            use_fire_reset=config.fire == "before-noops",
            max_num_frames_per_episode=4 * config.time_limit,
            reward_clipping=False,
            **_common(config, len(seeds), threads),  # type: ignore[arg-type]
        )

    def reset(self) -> Output:
        frames, info = self._pool.reset(seed=self._seeds)
        return _opening(frames, info["lives"])

    def step(self, actions: np.ndarray) -> Output:
        actions = np.where(self._opening & self._fires, FIRE, actions)
        frames, reward, ended, cut, info = self._pool.step(self._places[actions])
        self._opening, self._over = self._over, ended | cut
        return Output(frames[:, -1], reward, ended, cut, info["lives"])


class _FireAfterLifeLoss:
    """A `Pool` in which the step after a lost life presses FIRE, whatever its action."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def reset(self) -> Output:
        out = self._pool.reset()
        self._lives, self._lost = out.lives, np.zeros(len(out.lives), bool)
        return out

    def step(self, actions: np.ndarray) -> Output:
        out = self._pool.step(np.where(self._lost, FIRE, actions))
        self._lost = out.lives < self._lives
        # A new game may have fewer lives than the last one ended with, and has lost none.
        self._lives = np.where(out.game_over | out.out_of_time, 0, out.lives)
        return out


def _common(config: EnvConfig, n: int, threads: int) -> dict[str, float]:
    return {
        "num_envs": n,
        "num_threads": threads,
        "stack_num": 1,
        "full_action_space": True,
        "noop_max": config.noop_max,
        "repeat_action_probability": config.sticky_actions,
    }


def _places(game: str) -> np.ndarray:
    """Each action's place in the emulator's list. As in ALE, one that is not legal does nothing.

    Neither emulator checks its actions: one reads out of bounds and the other hangs.
    """
    legal = cartridge(game).legal_actions
    return np.array([legal.index(a) if a in legal else 0 for a in range(18)], np.int32)


def _opening(frames: np.ndarray, lives: np.ndarray) -> Output:
    no = np.zeros(len(frames), bool)
    return Output(frames[:, -1], np.zeros(len(frames)), no, no, lives)
