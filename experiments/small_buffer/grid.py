"""The whole grid of rates and buffers that the Elephant's authors search, under their protocol.

Usage: python -m experiments.small_buffer.grid [NETWORK ...]. It is 3,240 runs, so it wants a GPU.
Repeating the command goes on. Delete grid/ to start afresh.
"""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, product
from pathlib import Path

import jax
import pandas as pd

from experiments.small_buffer.protocol import TASKS, scores
from experiments.small_buffer.sums import sum_by_rows
from grim_jax.engine.compiling import keep_freed_memory, keep_programs
from grim_jax.engine.threefry import use_fewer_kernels
from grim_jax.files import replace_file

FOLDER = Path(__file__).with_name("grid")
SEEDS, TUNING_SEEDS = range(10), range(100, 110)
RATES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6)
BUFFERS = (32, 100, 300, 1000, 3000, 10_000)
NETWORKS = ("elephant", "relu", "relu-control")
COLUMNS = ["buffer", "rate", "seed", "score"]


def measured(part: str, task: str, network: str, runs: list[tuple]) -> pd.DataFrame:
    """A GPU takes all runs at once. A CPU is quicker with one at a time, and saves after each."""
    path = FOLDER / f"{part}-{task}-{network}.csv"
    rows = list(pd.read_csv(path).itertuples(index=False)) if path.exists() else []
    for batch in batched(runs[len(rows) :], 1 if jax.default_backend() == "cpu" else len(runs)):
        found = scores(task, network, batch)
        rows += [(*run, round(score, 1)) for run, score in zip(batch, found, strict=True)]
        replace_file(path, pd.DataFrame(rows, columns=COLUMNS).to_csv(index=False))
        print(f"{path}: {len(rows)} of {len(runs)}", flush=True)
    return pd.read_csv(path)


def tune_and_report(network: str, task: str) -> None:
    tuning = measured("tuning", task, network, list(product(BUFFERS, RATES, TUNING_SEEDS)))
    best = tuning.groupby(["buffer", "rate"])["score"].mean().groupby("buffer").idxmax()
    measured("scores", task, network, [(*cell, seed) for cell in best for seed in SEEDS])


def main(networks: Sequence[str]) -> None:
    keep_freed_memory()
    keep_programs()
    use_fewer_kernels()
    sum_by_rows()
    jax.config.update("jax_default_matmul_precision", "highest")  # Gaps between actions are small.
    # On a GPU some compile while others train. A CPU saves its first table sooner by taking turns.
    with ThreadPoolExecutor(1 if jax.default_backend() == "cpu" else 4) as threads:
        list(threads.map(lambda pair: tune_and_report(*pair), product(networks, TASKS)))


if __name__ == "__main__":
    main(sys.argv[1:] or NETWORKS)
