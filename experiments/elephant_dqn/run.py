"""Does Elephant help a DQN on images? Five MinAtar games, at a usual and a tiny replay.

Usage: python -m experiments.elephant_dqn.run OUT [NETWORK ...]. Repeating the command goes on.
"""

import sys
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import grim_jax
from experiments.tuning import Point, climb, label, remembered
from grim_jax.engine.compiling import keep_freed_memory, keep_programs
from grim_jax.engine.threefry import use_fewer_kernels

HERE = Path(__file__).parent
SEEDS, TUNING_SEED, REPLAYS = range(10), 100, (100_000, 500)
RATE = {"learning_rate": (1e-3, 3)}
NETWORKS = {  # Its settings, and the ladders that it is tuned on. Shapes start as the authors'.
    "elephant": ({"activation": "elephant"}, RATE | {"network.elephant_a": (0.1, 3)}),
    "relu": ({}, RATE),
    "relu-control": (
        {"layer_norm": "dense", "spaced_biases": True},
        RATE | {"network.bias_spread": (2.0, 5)},
    ),
}


def scores(out: Path, seed: int, network: str, replay: int, point: Point) -> pd.DataFrame:
    """Seeds run alone, which is quicker on CPU: the weights of ten overflow the cache."""
    name, table = label(f"{network}-{replay}", point), "tuning"
    if seed != TUNING_SEED:
        name, table = f"{name}-seed-{seed}", "scores"
    teacher = {"replay_size": replay, "network": NETWORKS[network][0], **point}
    config = grim_jax.preset(HERE / "config.toml", seeds=[seed], teacher=teacher)

    def train() -> pd.DataFrame:
        rows = grim_jax.run(config, out / table / name).scores
        wide = rows.pivot_table("mean_return", ["eval_task", "seed"], "stage").round(2)
        wide = wide.rename(columns={"teacher": "score"}).rename_axis(["task", "seed"])
        return wide.reset_index().assign(network=network, replay=replay, **point)

    return remembered(HERE / f"{table}.csv", name, train)


def main(out: Path, networks: list[str]) -> None:
    keep_freed_memory()
    keep_programs()
    use_fewer_kernels()

    def trial(network: str, replay: int, point: Point) -> float:
        rows = scores(out, TUNING_SEED, network, replay, point)
        return np.log1p(rows["score"]).mean()  # So that no game's scale decides.

    best = {
        (network, replay): climb(partial(trial, network, replay), NETWORKS[network][1])
        for network, replay in product(networks, REPLAYS)
    }
    for seed, ((network, replay), point) in product(SEEDS, best.items()):
        scores(out, seed, network, replay, point)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(NETWORKS))
