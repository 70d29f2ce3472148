"""What families of a user's own games have in common: names, and padding to one `Spec`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grim_jax import frozen
from grim_jax.envs.base import Env
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.tasks import NAME, named
from grim_jax.errors import InputError
from grim_jax.fingerprints import fingerprint
from grim_jax.spec import SPECS, Spec

UNBOUNDED = float(np.finfo(np.float32).max)


class Shape(NamedTuple):
    """One game's observations and actions."""

    shape: tuple[int, ...]
    dtype: str
    high: float
    actions: int

    @classmethod
    def of(cls, shape: tuple[int, ...], dtype: np.dtype, high: float, actions: int) -> "Shape":
        """Flags and bytes keep their dtype. Any other number becomes a float."""
        if dtype == np.bool_:
            return cls(shape or (1,), "bool", 1.0, actions)
        if dtype == np.uint8:
            return cls(shape or (1,), "uint8", min(max(high, 1.0), 255.0), actions)
        return cls(shape or (1,), "float32", min(high, UNBOUNDED), actions)


class OwnFamily[Code](ABC):
    """A `Family`. Observations are padded with zeros, and a spare action repeats a game's last."""

    def __init__(self, name: str, games: Mapping[str, Code]) -> None:
        if not isinstance(games, Mapping) or not games:
            raise InputError(f"the family {name} needs a dict of games, by name")
        for word in name, *games:
            if not isinstance(word, str) or not re.fullmatch(NAME, word):
                raise InputError(
                    f"{word!r} cannot name a family or a game: use a letter, "
                    "then up to 63 letters, digits, '.', '-' or '_'"
                )
        if name.lower() in (*SPECS, "ale", "zoo"):
            raise InputError(f"{name} is a built-in family: give yours another name")
        if twins := [game for game in games if named(game, name, games) != f"{name}/{game}"]:
            raise InputError(f"the family {name} has two games that are spelt like {twins[0]}")
        self.name, self.code = name, dict(games)
        self.digests: dict[str, str] = {}
        self.shapes = {game: self.measure(game) for game in games}

    @abstractmethod
    def measure(self, game: str) -> Shape: ...

    @abstractmethod
    def make(self, game: str, config: EnvConfig) -> Env: ...

    @cached_property
    def spec(self) -> Spec:
        shapes, dtypes, highs, actions = zip(*self.shapes.values(), strict=True)
        if len(set(map(len, shapes))) > 1:
            raise InputError(
                f"the games of {self.name} cannot share a network, as their observations have "
                f"shapes {', '.join(map(str, shapes))}. Give them equally many axes"
            )
        dtype = next(kind for kind in ("float32", "uint8", "bool") if kind in dtypes)
        widest = tuple(map(max, zip(*shapes, strict=True)))
        return Spec(self.name, widest, dtype, max(actions), max(highs))

    def games(self) -> list[str]:
        return list(self.code)

    def identity(self, game: str, config: EnvConfig) -> dict[str, object]:
        rules = {"code": self.digests.get(game) or self._digest(game), "spec": asdict(self.spec)}
        return {**frozen.changed(config, "env"), **rules}

    def settle(self, config: EnvConfig) -> EnvConfig:
        """Also hashes the games, as they are when a run starts."""
        self.digests = {game: self._digest(game) for game in self.code}
        return config

    def reached(self, game: str) -> object:
        """All the code and values behind a game."""
        return self.code[game]

    def _digest(self, game: str) -> str:
        return fingerprint(self.reached(game))

    def title(self, game: str) -> str:
        return f"the game {self.name}/{game}"


def padding(shape: tuple[int, ...], spec: Spec) -> list[tuple[int, int]]:
    return [(0, whole - side) for side, whole in zip(shape, spec.shape, strict=True)]
