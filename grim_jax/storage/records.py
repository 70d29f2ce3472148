"""What a stage is called, and what it measured. The strings are in stored keys and tables."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from grim_jax.stage import Params


class Kind(StrEnum):
    RANDOM = "random"
    TEACHER = "teacher"
    TWIN = "twin"
    LTM = "ltm"
    GENERATOR = "generator"
    FISHER = "fisher"
    REGULARISER = "regulariser"
    SCRATCH = "scratch"
    COLUMN = "column"
    RESERVOIR = "reservoir"
    MASKS = "masks"


TEACHERS = Kind.TEACHER, Kind.TWIN
MEMORIES = Kind.GENERATOR, Kind.FISHER, Kind.REGULARISER, Kind.RESERVOIR, Kind.MASKS
TD_LOSS = "td_loss"
"""The loss of a stage that learns by reinforcement and is no teacher. It marks those in tables."""


class Role(StrEnum):
    """What one stage is to another that reads it."""

    TEACHER = "teacher"
    TWIN = "twin"
    LTM = "ltm"
    PREVIOUS_LTM = "previous_ltm"
    PREVIOUS_GENERATOR = "previous_generator"
    PREVIOUS_FISHER = "previous_fisher"
    PREVIOUS_REGULARISER = "previous_regulariser"
    COLUMN = "column"
    PREVIOUS_RESERVOIR = "previous_reservoir"
    PREVIOUS_MASKS = "previous_masks"


class Turn(NamedTuple):
    """One meeting with a game."""

    seen: tuple[str, ...]
    """The games so far, by when they were last met. The last is this turn's."""
    cycle: int = 1

    @property
    def task(self) -> str:
        return self.seen[-1]

    @property
    def name(self) -> str:
        """In tables, such as `atari/pong`, and in the second cycle `atari/pong#2`."""
        return self.task + f"#{self.cycle}" * (self.cycle > 1)


def turns(tasks: Sequence[str], cycles: int = 1) -> list[Turn]:
    return [
        Turn((*(tasks[i:] if cycle > 1 else ()), *tasks[:i]), cycle)
        for cycle in range(1, cycles + 1)
        for i in range(1, len(tasks) + 1)
    ]


def task_of(turn: str) -> str:
    """The game in a turn's name."""
    return turn.partition("#")[0]


class Score(NamedTuple):
    """One evaluation on one game."""

    step: int
    eval_task: str
    mean_return: float
    std_return: float
    episodes: int
    capped: int
    """Episodes that `eval.max_steps` cut short. They count in the mean."""


class Reading(NamedTuple):
    """The mean of a training metric since its previous reading."""

    step: int
    metric: str
    value: float


class Record(NamedTuple):
    """What a stage measured, for one seed. Each game's last score is that of the kept weights."""

    steps: int = 0
    """Steps taken, which is the setting rounded up to whole iterations."""
    kept_step: int = 0
    scores: Sequence[Score] = ()
    training: Sequence[Reading] = ()
    bytes: int = 0
    """The size of the weights."""
    seconds: float = 0.0
    """Wall time, compiling included, divided among the seeds of the batch."""
    carried: int = 0
    """The size of a memory that earlier stages hold parts of. Otherwise `bytes` is its size."""


class Result(NamedTuple):
    """A finished stage, for one seed."""

    record: Record
    weights: Params = None
    samples: Mapping[str, np.ndarray] = {}
    """A few states for figures. Training never reads them."""
