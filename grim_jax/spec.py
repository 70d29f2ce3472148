"""What a family of games looks like to a network. All games of a family share one shape."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Spec:
    """The observations and actions of a family of games."""

    family: str
    shape: tuple[int, ...]
    dtype: str
    actions: int
    high: float = 1.0
    """Observations lie in [0, high], or in [-high, high] if they are floats."""
    history: int = 1
    """Frames stacked along an observation's last axis, oldest first."""

    def quantise(self, states: Any) -> Any:
        """Floats on the observation's scale as observations: rounded and clipped, never wrapped."""
        if self.dtype == "float32":
            return states.clip(-self.high, self.high).astype(self.dtype)
        return states.clip(0, self.high).round().astype(self.dtype)

    def to_unit(self, states: Any) -> Any:
        """States as a network's first layer takes them: pixels in [-1, 1], the rest as they are."""
        states = states.astype("float32")
        return states / 127.5 - 1 if self.dtype == "uint8" else states


ATARI = Spec("atari", (84, 84, 4), "uint8", actions=18, high=255.0, history=4)
MINATAR = Spec("minatar", (10, 10, 10), "bool", actions=6)
CLASSIC = Spec("gym", (6,), "float32", actions=3, high=30.0)
SPECS = {spec.family: spec for spec in (ATARI, MINATAR, CLASSIC)}
