"""Tables and notes for people to read, in the page and in the terminal."""

import math
from collections import Counter

import pandas as pd

from grim_jax import statistics
from grim_jax.config.schema import Config
from grim_jax.errors import InputError
from grim_jax.execution.kernels import read_kernels
from grim_jax.reporting import needs
from grim_jax.results import tables
from grim_jax.results.study import Study
from grim_jax.results.tables import Tables
from grim_jax.spec import ATARI, Spec
from grim_jax.storage.folder import Folder
from grim_jax.storage.records import MEMORIES, Kind

MEASURES_IN_WORDS = (
    "Retention is the final score on the earlier games, and learning the score on each new game "
    "just after it. Both run from random play (0) to the teacher (1)."
)
_FIRE = {"after-noops": "FIRE after them", "before-noops": "FIRE before them", "never": "no FIRE"}
TITLES = {"retained": "average performance", "auc_transfer": "AUC transfer"}
TITLES |= {"zero_shot_transfer": "zero-shot transfer", "human_normalised": "human-normalised"}


def protocol(config: Config, spec: Spec) -> str:
    """The rules of play and of scoring, in words."""
    env, scoring = config.env, config.eval
    rules = [f"{spec.actions} actions", f"sticky actions {env.sticky_actions:g}"]
    if spec == ATARI:
        ending = "a lost life" if env.life_loss else "game over"
        rules += [f"{env.backend} emulator", "4 frames a step", f"up to {env.noop_max} no-ops"]
        rules += [_FIRE.get(env.fire, _FIRE["after-noops"])]
        rules += ["FIRE after each lost life"] * env.fire_after_life_loss
        rules += [f"training episodes end at {ending}"]
    return (
        f"{', '.join(rules)}. Scores are means of {scoring.episodes} whole games at epsilon "
        f"{scoring.epsilon:g}, each capped at {scoring.max_steps:,} steps."
    )


def protocols(study: Study) -> list[str]:
    """The protocol and devices, and each run's name if they differ between runs."""
    lines = [
        f"Protocol: {protocol(f.shared_config(), f.spec)} Trained on {_devices(f)}."
        for f in study.folders
    ]
    if len(set(lines)) == 1:
        return lines[:1]
    return [f"{folder.path}. {line}" for folder, line in zip(study.folders, lines, strict=True)]


def overview(summary: pd.DataFrame) -> pd.DataFrame:
    """The summary with each cell as a mean over seeds and its standard deviation."""
    digits = {c: 2 if c in ("retained", "forgetting") else 1 for c in tables.SUMMARY[3:]}
    groups = summary.groupby(["task", "method"], sort=False)
    rows = [[*names, *(_cell(group[c], digits[c]) for c in digits)] for names, group in groups]
    order = list(dict.fromkeys(summary["task"]))
    rows.sort(key=lambda row: order.index(row[0]))
    return pd.DataFrame(rows, columns=["task", "method", *digits])


def students(results: Tables) -> pd.DataFrame:
    """The from-scratch test, with each cell as a mean over seeds and its standard deviation."""
    names = ["after", "task", "method"]
    groups = tables.retention(results, Kind.SCRATCH).groupby(names, sort=False)
    rows = [[*keys, _cell(g["score"], 1), _cell(g["retained"], 2)] for keys, g in groups]
    rows.sort(key=lambda row: [results.turns.index(task) for task in row[:2]])
    return pd.DataFrame(rows, columns=[*names, "score", "retained"])


def estimates(aggregates: pd.DataFrame) -> pd.DataFrame:
    """`statistics.aggregates`, or a table like it, with a row per method."""
    rows: dict[str, dict[str, object]] = {}
    for row in aggregates.itertuples():
        cells = rows.setdefault(row.method, {"method": row.method, "seeds": row.seeds})
        fewer = _fewer(row.seeds, cells["seeds"])
        title = TITLES.get(row.measure, row.measure.replace("_", " "))
        cells[title] = _estimate(row.mean, row.low, row.high) + fewer
    return pd.DataFrame(rows.values()).fillna("-")


def others(measures: pd.DataFrame) -> pd.DataFrame:
    """As `estimates`, for the measures that `statistics.aggregates` lacks."""
    return estimates(measures[~measures["measure"].isin(statistics.MEASURES)])


def differences(gaps: pd.DataFrame) -> pd.DataFrame:
    rows = [
        [g.measure, g.method, g.task, _estimate(g.mean, g.low, g.high, "+"), g.seeds, g.games]
        for g in gaps.itertuples()
    ]
    return pd.DataFrame(rows, columns=["measure", "method", "game", "difference", "seeds", "games"])


def sweep(points: pd.DataFrame) -> pd.DataFrame:
    shown = points.loc[:, :"seeds"].astype(object).fillna("")  # type: ignore[misc]
    for measure in statistics.MEASURES[:2]:
        columns = points[[measure, f"{measure}_low", f"{measure}_high"]].to_numpy(float)
        fewer = map(_fewer, points[f"{measure}_seeds"].fillna(0), points["seeds"])
        shown[measure] = [_estimate(*row) + note for row, note in zip(columns, fewer, strict=True)]
    return shown


def costs(study: Study) -> pd.DataFrame:
    """What each method carries between games beside the LTM, and its seconds by kind of stage."""
    facts, table = tables.stage_facts(study.finished), needs.in_words(study)
    kinds = {Kind.TWIN: "teacher", Kind.COLUMN: "teacher", **dict.fromkeys(MEMORIES, "memory")}
    facts["stage"] = facts["stage"].replace(kinds)
    seconds = (
        facts.groupby(["method", "stage", "seed"])["seconds"].sum().groupby(level=[0, 1]).mean()
    )
    table.insert(2, "bytes", [f"{entry.stored_bytes:,}" for entry in study.methods.values()])
    for kind in "teacher", "ltm", "memory":
        table[f"{kind} seconds"] = [f"{seconds.get((m, kind), 0):,.0f}" for m in study.methods]
    return table


def plasticity(table: pd.DataFrame) -> pd.DataFrame:
    """`plasticity.csv` over seeds."""
    groups = table.groupby(["method", "after"], sort=False)
    rows = [[*names, _cell(g["dormant"], 3), _cell(g["rank"], 1)] for names, g in groups]
    return pd.DataFrame(rows, columns=["method", "after", "dormant", "rank"])


def kernel_damage(error: InputError) -> str:
    return f"The kernels are left out: {error}. Run grim-jax ntk again."


def kernel_overview(table: pd.DataFrame) -> pd.DataFrame:
    """`ntk.csv` as the cosines between different games, over seeds."""
    between = table[table["task"] != table["other_task"]]
    table = between if len(between) else table
    table = table.assign(games=table["task"] + " x " + table["other_task"])
    groups = table.groupby(["method", "after", "games"], sort=False)
    cosines = groups[["mean_cosine", "mean_abs_cosine"]].agg(lambda values: _cell(values, 3))
    return cosines.reset_index()


def notes(study: Study) -> list[str]:
    """What a reader of the overview must know: seeds left out, capped episodes, stored data."""
    table = tables.summary(study.finished, study.turns).dropna(subset="final")
    alike: dict[str, list[str]] = {}
    for (task, method), group in table.groupby(["task", "method"], sort=False):
        if left_out := group["retained"].isna().sum():
            text = f"{task}: retained and forgetting leave out {left_out} of {len(group)} seeds"
            known = group["teacher"].notna().any()
            text += f", whose teacher is {'no better than random' if known else 'not in this run'}"
            alike.setdefault(text, []).append(str(method))
    ends = table if len(table) else tables.retention(tables.of_study(study), Kind.SCRATCH)
    done = ends.groupby("method")["seed"].nunique()
    for method in study.methods:
        if (count := done.get(method, 0)) < len(study.seeds):
            alike.setdefault(f"{count} of {len(study.seeds)} seeds have finished", []).append(
                method
            )
    lines = [f"{text} ({', '.join(methods)})." for text, methods in alike.items()]
    distinct = {(stage.key, stage.seed): stage for stage in study.finished}.values()
    finals = [score for stage in distinct for score in tables.last_scores(stage).values()]
    if capped := sum(score.capped for score in finals):
        played = sum(score.episodes for score in finals)
        lines.append(f"{capped:,} of {played:,} episodes reached eval.max_steps. They count.")
    for method, entry in study.methods.items():
        if entry.stores_states and (size := entry.stored_bytes):
            lines.append(f"{method} stores real states: {size / 1e6:,.1f} MB per seed.")
    if any(entry.borrows for entry in study.methods.values()):
        lines.append("Game steps marked + leave out those behind given teachers or an agent file.")
    if len({frozenset(seeds) for _, seeds in table.groupby("method")["seed"]}) > 1:
        lines.append("Methods have different seeds, so compare them by their paired differences.")
    return lines + [line for folder in study.folders for line in _troubles(folder)]


def kernel_troubles(study: Study) -> list[str]:
    lines = []
    for folder in study.folders:
        try:
            read_kernels(folder)
        except InputError as error:
            lines.append(kernel_damage(error))
    return lines


def _troubles(folder: Folder) -> list[str]:
    keys = dict.fromkeys(s.key for entry in folder.methods.values() for s in entry.stages)
    failed = [key for key in keys if not all(folder.store.has(key, s) for s in folder.seeds)]
    return [*folder.version_changes(), *filter(None, map(folder.store.divergence, failed))]


def _fewer(seeds: float, of: object) -> str:
    """For a cell that weak teachers leave with other seeds than its row has."""
    return f" ({seeds:.0f} seed{'s' * (seeds != 1)})" * (seeds != of)


def _estimate(mean: float, low: float, high: float, sign: str = "") -> str:
    """With its 95% interval, if it has one."""
    middle, *ends = (f"{round(x, 2) + 0:{sign}.2f}" for x in (mean, low, high))
    return "-" if math.isnan(mean) else middle + f" [{', '.join(ends)}]" * (not math.isnan(low))


def _devices(folder: Folder) -> str:
    counts = Counter(folder.manifest.devices).items()
    return ", ".join(kind if n == 1 else f"{n} x {kind}" for kind, n in counts) or "no device yet"


def _cell(values: pd.Series, digits: int) -> str:
    if not values.count():
        return "-"
    spread = f" ± {values.std():.{digits}f}" if values.count() > 1 else ""
    return f"{round(values.mean(), digits) + 0:.{digits}f}{spread}"
