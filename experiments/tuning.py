"""The search that gives each rival of an experiment the same care. It never ends at an edge."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import pandas as pd

from grim_jax.errors import RunError
from grim_jax.files import replace_file
from grim_jax.storage.locks import locked

Point = dict[str, float]


def climb(score: Callable[[Point], float], ladders: Mapping[str, tuple[float, float]]) -> Point:
    """Move each setting in turn along its ladder, until neither neighbour scores higher.

    Args:
        score: Called once for each trial. A trial that diverges counts as the worst.
        ladders: Each setting's first value, and the factor between its values.
    """

    def point(rungs: tuple[int, ...]) -> Point:
        steps = zip(ladders.items(), rungs, strict=True)
        return {name: float(f"{first * factor**k:.2g}") for (name, (first, factor)), k in steps}

    @cache
    def trial(rungs: tuple[int, ...]) -> float:
        try:
            return score(point(rungs))
        except RunError as error:
            if "NaN or infinite" not in str(error):
                raise
            return -math.inf

    best = (0,) * len(ladders)
    for i in range(len(ladders)):
        last = None
        while best != last:
            near = [(*best[:i], best[i] + move, *best[i + 1 :]) for move in (0, -1, 1)]
            last, best = best, max(near, key=trial)
    return point(best)


def label(name: str, point: Point) -> str:
    """A trial's name as a method."""
    return "-".join([name, *(f"{value:g}" for value in point.values())])


def remembered(ledger: Path, name: str, trial: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """A trial's rows in the table at `ledger`. It runs, and is added, only if it has none yet.

    So a search of many hours goes on from that table alone. Delete it to search afresh.
    """

    def known() -> pd.DataFrame:
        return pd.read_csv(ledger) if ledger.exists() else pd.DataFrame(columns=["trial"])

    if name not in known()["trial"].to_numpy():
        new = trial().assign(trial=name).set_index("trial").reset_index()
        with locked(ledger.parent, patience=60):  # Other processes may add to it too.
            old = known().query("trial != @name")
            replace_file(ledger, pd.concat([old, new] if len(old) else [new]).to_csv(index=False))
    return known().query("trial == @name")
