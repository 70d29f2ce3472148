"""The field's baselines beside ours on five MinAtar games, after the same search for each.

Usage: python -m experiments.field.run OUT. Repeating the command goes on.
"""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import grim_jax
from experiments.tuning import Point, climb, label, remembered

HERE, PRESET = Path(__file__).parent, "minatar5-strong"
REPORTED = {"seeds": [10, 11, 12], "orders": 3}
TUNING = {
    "seeds": [100],
    "tasks": ["minatar/space_invaders", "minatar/seaquest", "minatar/breakout"],
}
REINFORCED, DISTILLED = {"baseline.learning_rate": (3e-3, 3)}, {"ltm.learning_rate": (3e-3, 3)}
STRENGTH = {"ewc.online_strength": (75.0, 10)}
LADDERS = {
    "finetune": REINFORCED,
    "clear": REINFORCED | {"baseline.cloning": (1.0, 10)},
    "packnet": REINFORCED,
    "progress-compress": REINFORCED | STRENGTH | DISTILLED,
    "online-ewc": STRENGTH | DISTILLED,
    "joint": DISTILLED,
    "real-limited": DISTILLED,
    "grim-plus": DISTILLED,
}


def variant(method: str, point: Point) -> dict[str, Any]:
    """Those that learn by PQN get a LayerNorm on every layer, as the teachers do."""
    norms = {"ltm.network.layer_norm": "all"} if "baseline.learning_rate" in point else {}
    return {"base": method, **norms, **point}


def score(out: Path, method: str, point: Point) -> float:
    name = label(method, point)
    variants = {name: variant(method, point)}
    config = grim_jax.preset(PRESET, methods=[name], variants=variants, **TUNING)

    def trial() -> pd.DataFrame:
        rows = grim_jax.run(config, out).summary
        return rows.loc[rows["method"] == name, ["task", "teacher", "learned", "final", "retained"]]

    return remembered(HERE / "tuning.csv", name, trial)["retained"].mean()


def main(out: Path) -> None:
    variants = {}
    for method, ladders in LADDERS.items():
        best = climb(partial(score, out / "tuning", method), ladders)
        variants[label(method, best)] = variant(method, best)
    config = grim_jax.preset(PRESET, methods=list(variants), variants=variants, **REPORTED)
    grim_jax.report(grim_jax.run(config, out / "reported"))
    shutil.copy(out / "reported" / "methods.csv", HERE)
    for name in "summary.csv", "measures.csv", "figures/aggregates.png":
        shutil.copy(out / "reported" / "orders" / name, HERE)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
