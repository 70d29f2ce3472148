"""Tables and notes for people to read, in the page and in the terminal."""

import math
from collections import Counter

import pandas as pd

from grim_jax.config.schema import Config
from grim_jax.report import statistics, tables
from grim_jax.report.study import Study
from grim_jax.storage.folder import Folder


def protocol(config: Config) -> str:
    """The rules of play and of scoring, in words."""
    env, scoring = config.env, config.eval
    rules = [f"{config.spec.actions} actions", f"sticky actions {env.sticky_actions:g}"]
    if config.spec.family == "atari":
        ending = "a lost life" if env.life_loss else "game over"
        rules += [f"{env.backend} emulator", "4 frames a step", f"up to {env.noop_max} no-ops"]
        rules += [f"training episodes end at {ending}"]
    return (
        f"{', '.join(rules)}. Scores are means of {scoring.episodes} whole games at epsilon "
        f"{scoring.epsilon:g}, each capped at {scoring.max_steps:,} steps."
    )


def protocols(study: Study) -> list[str]:
    """The protocol and devices, and each run's name if they differ between runs."""
    lines = [
        f"Protocol: {protocol(f.shared_config())} Trained on {_devices(f)}." for f in study.folders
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


def students(study: Study) -> pd.DataFrame:
    """The from-scratch test, with each cell as a mean over seeds and its standard deviation."""
    names = ["after", "task", "method"]
    groups = tables.retention(study.finished, "scratch").groupby(names, sort=False)
    rows = [[*keys, _cell(g["score"], 1), _cell(g["retained"], 2)] for keys, g in groups]
    rows.sort(key=lambda row: [study.tasks.index(task) for task in row[:2]])
    return pd.DataFrame(rows, columns=[*names, "score", "retained"])


def differences(summary: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for method, base, mean, low, high, seeds in statistics.paired_differences(summary).to_numpy():
        each = "seeds " + ", ".join(f"{value:+.2f}" for value in seeds)
        spread = each if math.isnan(low) else f"95% interval {low:+.2f} to {high:+.2f}"
        rows.append([method, base, f"{mean:+.2f}", spread])
    return pd.DataFrame(rows, columns=["method", "minus", "difference", "spread"])


def costs(study: Study) -> pd.DataFrame:
    """What each method carries between games beside the LTM, and its seconds by kind of stage."""
    facts, kinds = tables.stage_facts(study.finished), ("teacher", "ltm", "generator")
    # The Fisher is what EWC makes in place of a generator.
    fishers = set(facts["method"][facts["stage"] == "fisher"])
    facts["stage"] = facts["stage"].replace({"fisher": "generator", "twin": "teacher"})
    seconds = (
        facts.groupby(["method", "stage", "seed"])["seconds"].sum().groupby(level=[0, 1]).mean()
    )
    rows = []
    for method, entry in study.methods.items():
        mine = facts[(facts["method"] == method) & (facts["stage"] == "generator")]
        size = max(mine["bytes"], default=0)
        kept = "a Fisher" if method in fishers else "a generator" if size else "nothing"
        kept = "real states" if entry["stores_states"] else kept
        rows.append(
            [method, kept, f"{size:,}", *(f"{seconds.get((method, k), 0):,.0f}" for k in kinds)]
        )
    return pd.DataFrame(
        rows, columns=["method", "stores", "bytes", *(f"{k} seconds" for k in kinds)]
    )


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
    table = tables.summary(study.finished, study.tasks).dropna(subset="final")
    alike: dict[str, list[str]] = {}
    for (task, method), group in table.groupby(["task", "method"], sort=False):
        if left_out := group["retained"].isna().sum():
            text = f"{task}: retained and forgetting leave out {left_out} of {len(group)} seeds"
            text += ", whose teacher is no better than random"
            alike.setdefault(text, []).append(str(method))
    ends = table if len(table) else tables.retention(study.finished, "scratch")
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
        if entry["stores_states"] and (size := entry["stored_bytes"]):
            lines.append(f"{method} stores real states: {size / 1e6:,.1f} MB per seed.")
    return lines + [line for folder in study.folders for line in folder.version_changes()]


def _devices(folder: Folder) -> str:
    counts = Counter(folder.manifest["devices"]).items()
    return ", ".join(kind if n == 1 else f"{n} x {kind}" for kind, n in counts) or "no device yet"


def _cell(values: pd.Series, digits: int) -> str:
    if not values.count():
        return "-"
    spread = f" ± {values.std():.{digits}f}" if values.count() > 1 else ""
    return f"{round(values.mean(), digits) + 0:.{digits}f}{spread}"
