"""What a family of games looks like to a network. All games of a family share one shape."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jax import Array


@dataclass(frozen=True)
class Spec:
    """The observations and actions of a family of games."""

    family: str
    shape: tuple[int, ...]
    dtype: str
    """bool, uint8 or float32."""
    actions: int
    high: float = 1.0
    """Observations lie in [0, high], or in [-high, high] if they are floats."""
    history: int = 1
    """Frames stacked along an observation's last axis, oldest first."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))  # JSON gives a list.

    @property
    def is_screen(self) -> bool:
        """Whether observations are 84 x 84 pixels, as the paper's networks expect."""
        return (self.shape[:-1], self.dtype) == ((84, 84), "uint8")

    @property
    def state_bytes(self) -> int:
        return math.prod(self.shape) * (4 if self.dtype == "float32" else 1)

    @property
    def step_bytes(self) -> int:
        """Of one step in a replay, which holds each frame once, with a value for each action."""
        return self.state_bytes // self.history + 12 + 4 * self.actions

    def quantise(self, states: "Array") -> "Array":
        """Floats on the observation's scale as observations: rounded and clipped, never wrapped."""
        if self.dtype == "float32":
            return states.clip(-self.high, self.high).astype(self.dtype)
        return states.clip(0, self.high).round().astype(self.dtype)

    def to_unit(self, states: "Array") -> "Array":
        """States as a network's first layer takes them: pixels in [-1, 1], the rest as they are."""
        states = states.astype("float32")
        return states / (self.high / 2) - 1 if self.dtype == "uint8" else states


ATARI = Spec("atari", (84, 84, 4), "uint8", actions=18, high=255.0, history=4)
MINATAR = Spec("minatar", (10, 10, 10), "bool", actions=6)
CLASSIC = Spec("gym", (6,), "float32", actions=3, high=30.0)
SPECS = {spec.family: spec for spec in (ATARI, MINATAR, CLASSIC)}
