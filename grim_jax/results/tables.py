"""A run's stored records as tables."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from grim_jax.errors import InputError, unknown
from grim_jax.files import replace_file
from grim_jax.results.study import Points, Study
from grim_jax.storage.folder import Finished
from grim_jax.storage.records import Score, task_of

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


_COLUMNS = {"scores": SCORES, "summary": SUMMARY, "training": TRAINING, "stages": STAGES}


@dataclass(frozen=True, eq=False)
class Tables:
    """All that statistics and most figures need of a run. Any table may be left empty."""

    scores: pd.DataFrame = field(default_factory=lambda: scores([]))
    summary: pd.DataFrame = field(default_factory=lambda: summary([], []))
    training: pd.DataFrame = field(default_factory=lambda: training([]))
    stages: pd.DataFrame = field(default_factory=lambda: stage_facts([]))
    sweeps: Sequence[Points] = ()

    @property
    def tasks(self) -> list[str]:
        """In the order learnt."""
        return list(dict.fromkeys(map(task_of, self.turns)))

    @property
    def turns(self) -> list[str]:
        """Each game once for each cycle, as `train_task` names it."""
        columns = self.summary["task"], self.scores["train_task"], self.training["train_task"]
        names = dict.fromkeys(name for column in columns for name in column.unique())
        games = list(dict.fromkeys(map(task_of, names)))
        return sorted(names, key=lambda n: (int(n.partition("#")[2] or 1), games.index(task_of(n))))

    @property
    def at_once(self) -> list[str]:
        """The methods whose one LTM stage is the last turn's, as `joint`'s is."""
        ltms, turns = self.scores[self.scores["stage"] == "ltm"], self.turns
        learnt = ltms.groupby("method")["train_task"].unique()
        return [name for name, mine in learnt.items() if turns[1:] and list(mine) == turns[-1:]]

    @property
    def methods(self) -> list[str]:
        frames = self.summary, self.scores, self.training
        return list(dict.fromkeys(name for frame in frames for name in frame["method"].unique()))

    @property
    def usual_baseline(self) -> str:
        return "none" if "none" in self.methods else next(iter(self.methods), "")

    def select(self, methods: Sequence[str] | Mapping[str, str]) -> "Tables":
        """These methods alone, in this order. A dict also gives each a new name."""
        names = methods if isinstance(methods, Mapping) else {name: name for name in methods}
        for name in names:
            if name not in self.methods:
                raise unknown("method", name, self.methods)

        def kept(frame: pd.DataFrame) -> pd.DataFrame:
            parts = [frame[frame["method"] == old].assign(method=new) for old, new in names.items()]
            return pd.concat(parts, ignore_index=True)

        sweeps = [{names[n]: p for n, p in points.items() if n in names} for points in self.sweeps]
        frames = {name: kept(getattr(self, name)) for name in _COLUMNS}
        return replace(self, **frames, sweeps=list(filter(None, sweeps)))


def load_tables(folder: str | os.PathLike[str]) -> Tables:
    """The CSV files of a run, which need neither its stages nor its manifest."""
    frames = {}
    for name, columns in _COLUMNS.items():
        if (path := Path(folder, f"{name}.csv").expanduser()).exists():
            try:
                table = pd.read_csv(
                    path, keep_default_na=False, na_values="", dtype={"method": str}
                )
                frames[name] = table[columns].dropna(how="all")
            except (ValueError, KeyError) as error:
                raise InputError(f"cannot read {path}: {error}") from None
    if not frames:
        raise InputError(f"{folder} has none of {', '.join(f'{name}.csv' for name in _COLUMNS)}")
    return Tables(**frames)


def of_study(study: Study, in_progress: bool = False) -> Tables:
    """With `in_progress`, scores and losses also have what unfinished stages have measured."""
    done = study.finished
    begun = [*done, *study.unfinished] if in_progress else done
    frames = scores(begun), summary(done, study.turns), training(begun), stage_facts(done)
    return Tables(*frames, study.sweeps)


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


def summary(stages: Iterable[Finished], turns: Sequence[str]) -> pd.DataFrame:
    """One row per method, seed and game. What has not run yet is empty."""
    latest = {task_of(turn): i for i, turn in enumerate(turns)}
    last = {(s.method, s.seed, s.kind, s.task): last_scores(s) for s in stages}
    rows = []
    for method, seed in dict.fromkeys(key[:2] for key in last):
        for task, i in latest.items():
            in_turn = not i or (method, seed, "ltm", turns[i - 1]) in last  # Not so for `joint`.
            own = turns[i] if in_turn else ""
            places = [("random", task), ("teacher", task), ("ltm", own), ("ltm", turns[-1])]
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


def retention(tables: Tables, kind: str = "ltm") -> pd.DataFrame:
    """Each game's `retained` after it and after each later game, for the LTM or a student."""
    stage = ["method", "seed", "stage", "train_task"]
    rows = tables.scores.merge(tables.stages[stage]) if len(tables.stages) else tables.scores
    last = {(*row[:4], row[5]): Score._make([*row[4:], 0]) for row in rows[SCORES].to_numpy()}
    found = []
    for (method, seed, _, after, task), score in (p for p in last.items() if p[0][2] == kind):
        random, teacher = (last.get((method, seed, k, task, task)) for k in ("random", "teacher"))
        share = math.nan
        if random and teacher and beats_random(teacher, random):
            gap = teacher.mean_return - random.mean_return
            share = (score.mean_return - random.mean_return) / gap
        found.append([method, seed, after, task, score.mean_return, share])
    return pd.DataFrame(found, columns=["method", "seed", "after", "task", "score", "retained"])


def write_tables(study: Study, out: Path) -> None:
    tables = of_study(study)
    for name in _COLUMNS:
        write_csv(out / f"{name}.csv", getattr(tables, name))
    if len(students := retention(tables, "scratch")):
        write_csv(out / "scratch.csv", students)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    replace_file(path, table.to_csv(index=False, lineterminator="\n"))


def _origin(stage: Finished) -> dict[str, object]:
    return {
        "method": stage.method,
        "seed": stage.seed,
        "stage": stage.kind,
        "train_task": stage.task,
    }


def last_scores(stage: Finished) -> dict[str, Score]:
    return {score.eval_task: score for score in stage.record.scores}
