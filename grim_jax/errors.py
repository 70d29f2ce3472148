"""Errors that users see as one plain message, as opposed to faults in the program."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, name, file or folder that cannot be used. The message names the cause."""


def unknown(
    kind: str, name: str, known: Iterable[str], advice: str = "", cutoff: float = 0.6
) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    known = sorted(known)
    if nearest := difflib.get_close_matches(name.lower(), known, 1, cutoff):
        advice = f"Did you mean {nearest[0]!r}? {advice}"
    elif len(known) <= 12:
        advice = f"Choose from: {', '.join(known)}. {advice}"
    return InputError(f"unknown {kind} {name!r}. {advice}".rstrip())


class RunError(RuntimeError):
    """A run that started and cannot go on. The message names the cause."""


class StageDiverged(RunError):
    """One stage's weights are not finite. Stages that do not read it can still run."""


class Diverged(ArithmeticError):
    """A loss or a weight stopped being finite, for one row of a batch of seeds."""

    def __init__(self, row: int, step: int) -> None:
        super().__init__(f"row {row} of the batch is not finite by step {step:,}")
        self.row, self.step = row, step
