"""The whole grid of rates and buffers that the Elephant's authors search, under their protocol.

Usage: python -m experiments.small_buffer.grid TASK. Finished rows are kept, so repeating the
command goes on. The two tasks write separate files, and can run side by side.
"""

import sys
from itertools import product
from pathlib import Path

import pandas as pd

from experiments.small_buffer.protocol import score
from grim_jax.engine.compiling import keep_freed_memory

SEEDS, TUNING_SEEDS = range(10), range(100, 110)
RATES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6)
BUFFERS = (32, 10_000, 100, 300, 1000, 3000)
CELLS = [
    *product(BUFFERS, ("elephant", "relu")),
    *product(BUFFERS[:2], ("relu-control",)),
]


def measured(path: Path, task: str, network: str, buffer: int, rate: float, seeds: range) -> float:
    """The mean score over those seeds, from the file if it has them."""
    cell = {"network": network, "buffer": buffer, "rate": rate}
    if path.exists():
        table = pd.read_csv(path)
        done = table[(table[list(cell)] == pd.Series(cell)).all(axis=1) & table.seed.isin(seeds)]
        if len(done):
            return done.score.mean()
    scores = [round(score(task, network, buffer, rate, seed), 1) for seed in seeds]
    table = pd.DataFrame(cell | {"seed": seeds, "score": scores})
    table.to_csv(path, mode="a", header=not path.exists(), index=False)
    print(cell, scores, flush=True)
    return table.score.mean()


def main(task: str) -> None:
    keep_freed_memory()
    path = Path(__file__).with_name(f"{task}.csv")
    for buffer, network in CELLS:
        tuning = {r: measured(path, task, network, buffer, r, TUNING_SEEDS) for r in RATES}
        measured(path, task, network, buffer, max(RATES, key=tuning.__getitem__), SEEDS)


if __name__ == "__main__":
    main(sys.argv[1])
