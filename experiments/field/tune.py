"""The same search for every method of the comparison, on a seed that is never reported.

Usage: python -m experiments.field.tune OUT [METHOD ...]. Repeating the command goes on.
"""

import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import grim_jax
from experiments.tuning import Point, climb, label, remembered

LEDGER, PRESET = Path(__file__).with_name("tuning.csv"), "minatar5-strong"
TUNING = {
    "seeds": [100],
    "tasks": ["minatar/space_invaders", "minatar/seaquest", "minatar/breakout"],
}
REINFORCED, DISTILLED = {"baseline.learning_rate": (3e-3, 3)}, {"ltm.learning_rate": (3e-3, 3)}
STRENGTH = {"ewc.online_strength": (75.0, 10)}
REPLAYED = {
    "baseline.policy_cloning": (1.0, 10),
    "baseline.cloning": (0.1, 10),
    "baseline.replay_weight": (0.01, 10),
}
LADDERS = {
    "finetune": REINFORCED,
    "clear": REPLAYED | REINFORCED,
    "packnet": REINFORCED,
    "progress-compress": REINFORCED | STRENGTH | DISTILLED,
    "online-ewc": STRENGTH | DISTILLED,
    "joint": DISTILLED,
    "real-limited": DISTILLED,
    "grim-plus": DISTILLED,
}


def variant(method: str, point: Point) -> dict[str, Any]:
    """The method's settings at that point of its search."""
    c, settings = grim_jax.preset(PRESET), {"base": method, **point}
    if "baseline.learning_rate" in point:  # It learns by PQN, as the teachers do.
        settings["ltm.network.layer_norm"] = "all"
    if "ltm.learning_rate" not in point:  # It also gets the steps in which ours collects states.
        collected = c.ltm.normalisation_states + c.generator.states
        settings["baseline.steps"] = c.teacher.steps + c.ltm.steps + collected
    return settings


def merit(rows: pd.DataFrame) -> float:
    """Capped, or the game with the weakest teacher would decide alone."""
    return rows["retained"].clip(upper=1).mean()


def score(out: Path, method: str, point: Point) -> float:
    name = label(method, point)
    variants = {name: variant(method, point)}
    config = grim_jax.preset(PRESET, methods=[name], variants=variants, **TUNING)

    def trial() -> pd.DataFrame:
        rows = grim_jax.run(config, out).summary
        return rows.loc[rows["method"] == name, ["task", "teacher", "learned", "final", "retained"]]

    return merit(remembered(LEDGER, name, trial))


def best(out: Path, method: str) -> Point:
    """The method's best trial in the ledger, which may have more than the climb makes."""
    climb(partial(score, out, method), LADDERS[method])
    trials = pd.read_csv(LEDGER).query("trial.str.startswith(@method)")
    name = trials.groupby("trial").apply(merit).idxmax()
    values = re.split(r"(?<!e)-", name.removeprefix(f"{method}-"))
    return dict(zip(LADDERS[method], map(float, values), strict=True))


if __name__ == "__main__":
    for method in sys.argv[2:] or LADDERS:
        print(label(method, best(Path(sys.argv[1]), method)))
