"""A user's Gymnasium envs as a family of games. They step on the host, one after another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import load_env_creator

from grim_jax.envs.base import Env, Family
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.host import HostEnv, Output
from grim_jax.envs.own import OwnFamily, Shape, padding
from grim_jax.errors import InputError
from grim_jax.own import blamed, place
from grim_jax.stage import PyTree

MakeEnv = Callable[[], gymnasium.Env]
TRIAL_STEPS = 200
"""Random steps that a game must survive before any training."""


def gymnasium_family(name: str, games: Mapping[str, MakeEnv]) -> Family:
    """A family whose tasks are `name/game`. Each function makes a new env with discrete actions."""
    return GymnasiumFamily(name, games)


class GymnasiumFamily(OwnFamily[MakeEnv]):
    def __init__(self, name: str, games: Mapping[str, MakeEnv]) -> None:
        self._registered: dict[str, object] = {}
        super().__init__(name, games)

    def reached(self, game: str) -> object:
        return self.code[game], self._registered[game]

    def measure(self, game: str) -> Shape:
        if not callable(self.code[game]):
            raise InputError(f"{self.title(game)} must be a function that makes a new env")
        with blamed(self.title(game), self.code[game]):
            env = self.code[game]()
            actions, seen = env.action_space, env.observation_space
            box = seen if isinstance(seen, spaces.Box) else spaces.flatten_space(seen)
        self._registered[game] = _registration(env)
        if not isinstance(actions, spaces.Discrete):
            where = place(type(env.unwrapped)) or place(self.code[game])
            raise InputError(
                f"{self.title(game)} has actions {actions}, and Q-learning needs discrete ones: "
                f"give it a Discrete action space{where}"
            )
        if not isinstance(box, spaces.Box):
            raise InputError(f"{self.title(game)} has observations {seen} of no fixed size")
        if isinstance(seen, spaces.MultiBinary):
            return Shape.of(seen.shape, np.dtype(bool), 1, int(actions.n))
        dtype = np.dtype(bool if isinstance(seen, spaces.Discrete) else box.dtype)
        reach = np.abs(np.stack([box.low, box.high]).astype(float)).max()
        return Shape.of(box.shape, dtype, float(reach), int(actions.n))

    def make(self, game: str, config: EnvConfig) -> Env:
        own = tuple(range(self.shapes[game].actions))
        return HostEnv(_Opener(self, game, config), self.spec, own)

    def notices(self, game: str, config: EnvConfig) -> list[str]:
        pool = _Opener(self, game, config)(np.arange(2), 1)
        pool.reset()
        for actions in np.random.default_rng(0).integers(self.spec.actions, size=(TRIAL_STEPS, 2)):
            pool.step(actions)
        return []


def _registration(env: gymnasium.Env) -> object:
    """`gymnasium.make` finds an env by its name, which would hide its code from the hash."""
    if (spec := env.unwrapped.spec) is None:
        return None
    entry = spec.entry_point
    maker = load_env_creator(entry) if isinstance(entry, str) else entry
    return maker, spec.kwargs, env.spec and env.spec.max_episode_steps


@dataclass(frozen=True)
class _Opener:
    family: GymnasiumFamily
    game: str
    config: EnvConfig

    def __call__(self, seeds: np.ndarray, threads: int, once: bool = False) -> "_Pool":
        return _Pool(self, seeds.tolist())


class _Pool:
    """A `Pool`."""

    def __init__(self, opener: _Opener, seeds: list[int]) -> None:
        family, game = opener.family, opener.game
        self._spec, self._shape, self._config = family.spec, family.shapes[game], opener.config
        self._title, self._seeds = family.title(game), seeds
        with blamed(self._title, family.code[game]):
            self._envs = [family.code[game]() for _ in seeds]
        if len({id(env.unwrapped) for env in self._envs}) < len(seeds):
            where = place(family.code[game])
            raise InputError(f"{self._title} must make a new env at each call{where}")
        self._dice = [np.random.default_rng([seed, 1]) for seed in seeds]
        self._elapsed, self._previous = [0] * len(seeds), [0] * len(seeds)
        self._over = [False] * len(seeds)

    def reset(self) -> Output:
        with blamed(self._title, self._envs[0].unwrapped.reset):
            return self._output([self._start(i, seed) for i, seed in enumerate(self._seeds)])

    def step(self, actions: np.ndarray) -> Output:
        with blamed(self._title, self._envs[0].unwrapped.step):
            moves = enumerate(np.minimum(actions, self._shape.actions - 1).tolist())
            return self._output(
                [self._start(i, None) if self._over[i] else self._move(i, a) for i, a in moves]
            )

    def _start(self, i: int, seed: int | None) -> Output:
        result = self._envs[i].reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2:
            raise ValueError("`reset` must return (observation, info)")
        self._elapsed[i], self._previous[i], self._over[i] = 0, 0, False
        return Output(self._frame(i, result[0]), 0.0, False, False, 0)

    def _move(self, i: int, action: int) -> Output:
        env, sticky = self._envs[i], self._config.sticky_actions
        if sticky and self._dice[i].random() < sticky:
            action = self._previous[i]
        result = env.step(action + int(getattr(env.action_space, "start", 0)))
        if len(result) != 5:
            raise ValueError(
                "`step` must return (observation, reward, terminated, truncated, info)"
            )
        seen, reward, ended, cut, _ = result
        self._elapsed[i] += 1
        cut = cut or self._elapsed[i] >= self._config.time_limit
        self._previous[i], self._over[i] = action, bool(ended or cut)
        return Output(self._frame(i, seen), float(reward), bool(ended), bool(cut), 0)

    def _frame(self, i: int, seen: PyTree) -> np.ndarray:
        space = self._envs[i].observation_space
        if not isinstance(space, spaces.Box | spaces.MultiBinary):
            seen = spaces.flatten(space, seen)
        frame = np.array(seen, ndmin=1)  # A copy, as an env may write over its own.
        if frame.shape != self._shape.shape:
            raise ValueError(f"its observation has shape {frame.shape}, and its space is {space}")
        if frame.dtype.kind == "f" and self._shape.dtype != "float32" and (frame % 1).any():
            raise ValueError(f"its observation is {frame.dtype}, and its space is {space}")
        return frame

    def _output(self, rows: list[Output]) -> Output:
        frames, reward, *rest = map(np.array, zip(*rows, strict=True))
        if not (np.isfinite(frames).all() and np.isfinite(reward).all()):
            raise ValueError("an observation or a reward is NaN or infinite")
        if frames.shape[1:] != self._spec.shape:
            frames = np.pad(frames, [(0, 0), *padding(frames.shape[1:], self._spec)])
        return Output(frames, reward, *rest)
