"""The whole grid of rates and buffers that the Elephant's authors search, under their protocol.

Repeating the command goes on. Delete grid/ to start afresh. To use several cores, give each its
own networks or tasks.
"""

import argparse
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
BEYOND = {1e-2: 3e-2, 3e-2: 1e-1, 1e-1: 3e-1, 3e-6: 1e-6, 1e-6: 3e-7, 3e-7: 1e-7}
BUFFERS = (32, 100, 300, 1000, 3000, 10_000)
NETWORKS = {"elephant": BUFFERS, "relu": BUFFERS, "relu-control": BUFFERS[:1]}
"""The control is ours. It asks only what gives Elephant its gain at the smallest buffer."""
COLUMNS = ["buffer", "rate", "seed", "score"]


def measured(part: str, task: str, network: str, runs: list[tuple]) -> pd.DataFrame:
    """A GPU takes all runs at once. A CPU is quicker with one at a time, and saves after each."""
    path = FOLDER / f"{part}-{task}-{network}.csv"
    rows = pd.read_csv(path).itertuples(index=False) if path.exists() else []
    found = {row[:-1]: row[-1] for row in rows}

    def table() -> pd.DataFrame:
        return pd.DataFrame([(*run, found[run]) for run in runs if run in found], columns=COLUMNS)

    missing = [run for run in runs if run not in found]
    for batch in batched(missing, 1 if jax.default_backend() == "cpu" else len(runs)):
        found |= zip(batch, (round(s, 1) for s in scores(task, network, batch)), strict=True)
        replace_file(path, table().to_csv(index=False))
        print(f"{path}: {len(table())} of {len(runs)}", flush=True)
    return table()


def tune_and_report(network: str, task: str) -> None:
    """Where a buffer's best rate lies at the edge, its grid grows until it does not."""
    cells, new = [], list(product(NETWORKS[network], RATES))
    while new:
        cells += new
        tuning = measured("tuning", task, network, [(*c, s) for c in cells for s in TUNING_SEEDS])
        best = tuning.groupby(["buffer", "rate"])["score"].mean().groupby("buffer").idxmax()
        beyond = [(buffer, BEYOND[rate]) for buffer, rate in best if rate in BEYOND]
        new = [cell for cell in beyond if cell not in cells]
    measured("scores", task, network, [(*cell, seed) for cell in best for seed in SEEDS])


def main(networks: Sequence[str], tasks: Sequence[str]) -> None:
    keep_freed_memory()
    keep_programs()
    use_fewer_kernels()
    sum_by_rows()
    jax.config.update("jax_default_matmul_precision", "highest")  # Gaps between actions are small.
    # On a GPU some compile while others train. A CPU saves its first table sooner by taking turns.
    with ThreadPoolExecutor(1 if jax.default_backend() == "cpu" else 4) as threads:
        list(threads.map(lambda pair: tune_and_report(*pair), product(networks, tasks)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    main(**vars(parser.parse_args()))
