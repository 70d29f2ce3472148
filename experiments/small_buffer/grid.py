"""The whole grid of rates and buffers that the Elephant's authors search, under their protocol.

It is 3,240 runs, so it wants a GPU. Repeating the command goes on. Delete grid/ to start afresh.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import jax
import pandas as pd

from experiments.small_buffer.protocol import TASKS, scores
from grim_jax.engine.compiling import keep_freed_memory, keep_programs
from grim_jax.files import replace_file

FOLDER = Path(__file__).with_name("grid")
SEEDS, TUNING_SEEDS = range(10), range(100, 110)
RATES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6)
BUFFERS = (32, 100, 300, 1000, 3000, 10_000)
NETWORKS = ("elephant", "relu", "relu-control")


def measured(part: str, task: str, network: str, runs: list[tuple]) -> pd.DataFrame:
    if not (path := FOLDER / f"{part}-{task}-{network}.csv").exists():
        table = pd.DataFrame(runs, columns=["buffer", "rate", "seed"])
        table = table.assign(score=scores(task, network, runs)).round({"score": 1})
        replace_file(path, table.to_csv(index=False))
        print(path, flush=True)
    return pd.read_csv(path)


def tune_and_report(network: str, task: str) -> None:
    tuning = measured("tuning", task, network, list(product(BUFFERS, RATES, TUNING_SEEDS)))
    best = tuning.groupby(["buffer", "rate"])["score"].mean().groupby("buffer").idxmax()
    measured("scores", task, network, [(*cell, seed) for cell in best for seed in SEEDS])


def main() -> None:
    keep_freed_memory()
    keep_programs()
    jax.config.update("jax_default_matmul_precision", "highest")  # Gaps between actions are small.
    # On a GPU some compile while others train. A CPU saves its first table sooner by taking turns.
    with ThreadPoolExecutor(1 if jax.default_backend() == "cpu" else 4) as threads:
        list(threads.map(lambda pair: tune_and_report(*pair), product(NETWORKS, TASKS)))


if __name__ == "__main__":
    main()
