"""Each measure's value for every seed and game. `docs/reports.md` defines them, with sources."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from grim_jax.results.tables import Tables
from grim_jax.storage.records import TD_LOSS, Kind

Measure = Callable[[Tables, pd.DataFrame], pd.Series]
"""Of one method's tables, and its summary indexed by seed and game. It has that index too."""
_PLACE = ["seed", "task"]


def _peak_forgetting(tables: Tables, summary: pd.DataFrame) -> pd.Series:
    ends = _ltm_scores(tables).drop_duplicates([*_PLACE, "train_task"], keep="last")
    place = {turn: i for i, turn in enumerate(tables.turns)}
    turn, met = (ends[column].map(place) for column in ("train_task", "task"))
    before = ends[(met <= turn) & (turn < len(place) - 1)]
    return _share(before.groupby(_PLACE)["mean_return"].max(), summary) - summary["retained"]


def _zero_shot_transfer(tables: Tables, summary: pd.DataFrame) -> pd.Series:
    openings = _ltm_scores(tables).query("step == 0 and train_task == task")
    # An agent file's past has one score a game, and that is its last.
    trained = tables.scores.query("stage == 'ltm' and step > 0")["train_task"]
    openings = openings[openings["task"].isin(trained)]
    return _share(openings.groupby(_PLACE)["mean_return"].first(), summary)


def _auc_transfer(tables: Tables, summary: pd.DataFrame) -> pd.Series:
    rows, found = tables.training, pd.Series(math.nan, summary.index)
    learners = rows[rows["metric"] == TD_LOSS][["seed", "stage", "train_task"]].drop_duplicates()
    curves = dict(iter(rows[rows["metric"] == "return"].groupby(list(learners))))
    for seed, stage, task in learners.itertuples(index=False):
        pair = [curves.get((seed, kind, task)) for kind in (stage, Kind.TEACHER)]
        if (seed, task) in found.index and all(curve is not None for curve in pair):
            steps = min(curve["step"].max() for curve in pair)  # type: ignore[index]
            ours, theirs = (
                _share(pd.Series(_area(curve, steps), summary.index), summary)[seed, task]
                for curve in pair
            )
            found[seed, task] = (ours - theirs) / (1 - theirs) if theirs < 1 else math.nan
    return found


def _human_normalised(tables: Tables, summary: pd.DataFrame) -> pd.Series:
    known = pd.read_csv(Path(__file__).with_name("human.csv"), comment="#", index_col="task")
    ends = known.reindex(summary.index.get_level_values("task")).set_index(summary.index)
    return (summary["final"] - ends["random"]) / (ends["human"] - ends["random"])


_EARLIER, _LATER, _EVERY = np.s_[:-1], np.s_[1:], np.s_[:]
MEASURES: dict[str, tuple[Measure, slice]] = {
    "retention": (lambda _, summary: summary["retained"], _EARLIER),
    "learning": (lambda _, summary: summary["retained"] + summary["forgetting"], _LATER),
    "forgetting": (lambda _, summary: summary["forgetting"], _EARLIER),
    "retained": (lambda _, summary: summary["retained"], _EVERY),
    "peak_forgetting": (_peak_forgetting, _EARLIER),
    "backward_transfer": (lambda _, summary: 0 - summary["forgetting"], _EARLIER),
    "zero_shot_transfer": (_zero_shot_transfer, _LATER),
    "auc_transfer": (_auc_transfer, _LATER),
    "human_normalised": (_human_normalised, _EVERY),
}
"""By name: its values, and the games that count."""


def cells(tables: Tables, method: str, measure: str) -> pd.DataFrame:
    """A row per seed, and a column per game that counts."""
    (values, counted), tasks, mine = MEASURES[measure], tables.tasks, tables.select([method])
    summary = mine.summary.drop(columns="method").set_index(_PLACE).astype(float)
    games = tasks[counted] or (tasks if measure == "learning" else [])
    found = values(mine, summary).reindex(summary.index) if len(summary) else summary["final"]
    return found.unstack("task").reindex(columns=games)


def _ltm_scores(tables: Tables) -> pd.DataFrame:
    return tables.scores[tables.scores["stage"] == Kind.LTM].rename(columns={"eval_task": "task"})


def _share(scores: pd.Series, summary: pd.DataFrame) -> pd.Series:
    """From random play to the teacher, wherever `retained` is defined."""
    gap = (summary["teacher"] - summary["random"]).where(summary["retained"].notna())
    return (scores.reindex(summary.index).astype(float) - summary["random"]) / gap


def _area(curve: pd.DataFrame, steps: int) -> float:
    """Its mean over that many steps. Each reading is the mean since the one before."""
    widths = np.diff(curve["step"].clip(upper=steps), prepend=0)
    return float(widths @ curve["value"].to_numpy() / steps)
