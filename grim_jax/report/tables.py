"""A run's stored records as tables."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from grim_jax.report.statistics import by_seed
from grim_jax.report.study import Study
from grim_jax.storage.folder import Finished, Folder, replace_file
from grim_jax.storage.store import Score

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
        _origin(s) | s.record._asdict() | {"capped": sum(x.capped for x in last_scores(s).values())}
        for s in stages
    ]
    return pd.DataFrame(rows, columns=STAGES)


def summary(stages: Iterable[Finished], tasks: Sequence[str]) -> pd.DataFrame:
    """One row per method, seed and game. What has not run yet is empty."""
    last = {(s.method, s.seed, s.kind, s.task): last_scores(s) for s in stages}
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


def retention(stages: Iterable[Finished], kind: str = "ltm") -> pd.DataFrame:
    """Each game's `retained` at every task boundary from its own on, for the LTM or a student."""
    stages = list(stages)
    last = {(s.method, s.seed, s.kind, s.task): last_scores(s).get(s.task) for s in stages}
    rows = []
    for s in (stage for stage in stages if stage.kind == kind):
        for task, score in last_scores(s).items():
            random, teacher = (last.get((s.method, s.seed, k, task)) for k in ("random", "teacher"))
            share = math.nan
            if random and teacher and beats_random(teacher, random):
                share = (score.mean_return - random.mean_return) / (
                    teacher.mean_return - random.mean_return
                )
            rows.append([s.method, s.seed, s.task, task, score.mean_return, share])
    return pd.DataFrame(rows, columns=["method", "seed", "after", "task", "score", "retained"])


def sweep(folder: Folder, methods: Sequence[str], swept: Sequence[str]) -> pd.DataFrame:
    """A row per point: its settings, then `retained` over seeds for each game and their mean."""
    table, rows = summary(folder.finished(), folder.tasks), []
    for method in methods:
        retained = by_seed(table, method, "retained").reindex(columns=folder.tasks)
        overall = retained.mean(axis=1)
        row = {"method": method} | {
            name: folder.methods[method]["settings"][name] for name in swept
        }
        row |= {"seeds": len(retained), **retained.mean()}
        rows.append(row | {"mean_retained": overall.mean(), "std_retained": overall.std()})
    return pd.DataFrame(rows)


def write_tables(study: Study, out: Path) -> None:
    tables = {
        "scores": scores(study.finished),
        "summary": summary(study.finished, study.tasks),
        "training": training(study.finished),
        "stages": stage_facts(study.finished),
    }
    if len(students := retention(study.finished, "scratch")):
        tables["scratch"] = students
    for name, table in tables.items():
        replace_file(out / f"{name}.csv", table.to_csv(index=False, lineterminator="\n"))


def _origin(stage: Finished) -> dict[str, Any]:
    return {
        "method": stage.method,
        "seed": stage.seed,
        "stage": stage.kind,
        "train_task": stage.task,
    }


def last_scores(stage: Finished) -> dict[str, Score]:
    return {score.eval_task: score for score in stage.record.scores}
