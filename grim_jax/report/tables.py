"""A run's stored records as tables."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from grim_jax.experiment.folder import Finished, Folder
from grim_jax.experiment.store import Score

SCORES = [
    "method",
    "seed",
    "stage",
    "train_task",
    "step",
    "eval_task",
    "mean_return",
    "std_return",
    "episodes",
]
TRAINING = ["method", "seed", "stage", "train_task", "step", "metric", "value"]
STAGES = [
    "method",
    "seed",
    "stage",
    "train_task",
    "steps",
    "kept_step",
    "capped",
    "bytes",
    "seconds",
]
SUMMARY = [
    "method",
    "seed",
    "task",
    "random",
    "teacher",
    "learned",
    "final",
    "retained",
    "forgetting",
]


def scores(stages: Iterable[Finished]) -> pd.DataFrame:
    """Every evaluation. A stage that methods share is listed under each of them."""
    rows = [_origin(s) | score._asdict() for s in stages for score in s.record.scores]
    return pd.DataFrame(rows, columns=SCORES)


def training(stages: Iterable[Finished]) -> pd.DataFrame:
    """Losses and training returns."""
    rows = [_origin(s) | reading._asdict() for s in stages for reading in s.record.training]
    return pd.DataFrame(rows, columns=TRAINING)


def stage_facts(stages: Iterable[Finished]) -> pd.DataFrame:
    """Each stage's real length, kept window, capped episodes, size and time."""
    rows = [
        _origin(s) | s.record._asdict() | {"capped": sum(x.capped for x in _last(s).values())}
        for s in stages
    ]
    return pd.DataFrame(rows, columns=STAGES)


def summary(stages: Iterable[Finished], tasks: Sequence[str]) -> pd.DataFrame:
    """One row per method, seed and game. What has not run yet is empty."""
    last = {(s.method, s.seed, s.kind, s.task): _last(s) for s in stages}
    rows = []
    for method, seed in dict.fromkeys(key[:2] for key in last):
        for task in tasks:
            places = [("random", task), ("teacher", task), ("ltm", task), ("ltm", tasks[-1])]
            found = [last.get((method, seed, *place), {}).get(task) for place in places]
            random, teacher, learned, final = (s.mean_return if s else math.nan for s in found)
            gap = teacher - random if beats_random(found[1], found[0]) else math.nan
            shares = [(final - random) / gap, (learned - final) / gap]
            rows.append([method, seed, task, random, teacher, learned, final, *shares])
    return pd.DataFrame(rows, columns=SUMMARY)


def beats_random(teacher: Score | None, random: Score | None) -> bool:
    """Whether the gap exceeds two standard errors. Dividing by a smaller one magnifies noise."""
    if teacher is None or random is None:
        return False
    variance = sum(s.std_return**2 / max(s.episodes - 1, 1) for s in (teacher, random))
    return teacher.mean_return - random.mean_return > 2 * math.sqrt(variance)


def overview(summary: pd.DataFrame) -> pd.DataFrame:
    """The summary for reading: each cell is a mean over seeds and its standard deviation."""
    digits = {c: 2 if c in ("retained", "forgetting") else 1 for c in SUMMARY[3:]}
    groups = summary.groupby(["task", "method"], sort=False)
    rows = [[*names, *(_cell(group[c], digits[c]) for c in digits)] for names, group in groups]
    order = list(dict.fromkeys(summary["task"]))
    rows.sort(key=lambda row: order.index(row[0]))
    return pd.DataFrame(rows, columns=["task", "method", *SUMMARY[3:]])


def kernel_overview(table: pd.DataFrame) -> pd.DataFrame:
    """`ntk.csv` for reading: the cosines between different games, over seeds."""
    between = table[table["task"] != table["other_task"]]
    table = between if len(between) else table
    table = table.assign(games=table["task"] + " x " + table["other_task"])
    groups = table.groupby(["method", "after", "games"], sort=False)
    cosines = groups[["mean_cosine", "mean_abs_cosine"]].agg(lambda values: _cell(values, 3))
    return cosines.reset_index()


def notes(folder: Folder) -> list[str]:
    """What a reader of the overview must know: seeds left out, capped episodes, stored data."""
    stages = list(folder.finished())
    table = summary(stages, folder.tasks).dropna(subset="final")
    alike: dict[str, list[str]] = {}
    for (task, method), group in table.groupby(["task", "method"], sort=False):
        if left_out := group["retained"].isna().sum():
            text = f"{task}: retained and forgetting leave out {left_out} of {len(group)} seeds"
            alike.setdefault(f"{text}, whose teacher is no better than random", []).append(
                str(method)
            )
    lines = [f"{text} ({', '.join(methods)})." for text, methods in alike.items()]
    for method, count in table.groupby("method", sort=False)["seed"].nunique().items():
        if count < len(folder.seeds):
            lines.append(f"{method} has finished {count} of {len(folder.seeds)} seeds.")
    finals = [x for s in {(s.key, s.seed): s for s in stages}.values() for x in _last(s).values()]
    if capped := sum(score.capped for score in finals):
        played = sum(score.episodes for score in finals)
        lines.append(f"{capped:,} of {played:,} episodes reached eval.max_steps. They count.")
    for method, entry in folder.methods.items():
        if entry["stores_states"] and entry["stored_bytes"]:
            lines.append(
                f"{method} stores real states: {entry['stored_bytes'] / 1e6:,.1f} MB per seed."
            )
    return lines


def write_tables(folder: Folder) -> None:
    stages = list(folder.finished())
    tables = {
        "scores": scores(stages),
        "summary": summary(stages, folder.tasks),
        "training": training(stages),
        "stages": stage_facts(stages),
    }
    for name, table in tables.items():
        folder.write(f"{name}.csv", table.to_csv(index=False, lineterminator="\n"))


def _cell(values: pd.Series, digits: int) -> str:
    if not values.count():
        return "-"
    spread = f" ± {values.std():.{digits}f}" if values.count() > 1 else ""
    return f"{round(values.mean(), digits) + 0:.{digits}f}{spread}"


def _origin(stage: Finished) -> dict[str, Any]:
    return {
        "method": stage.method,
        "seed": stage.seed,
        "stage": stage.kind,
        "train_task": stage.task,
    }


def _last(stage: Finished) -> dict[str, Score]:
    return {score.eval_task: score for score in stage.record.scores}
