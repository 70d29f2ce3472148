"""Small-buffer DQN: does Elephant with a buffer of 32 match ReLU with 10,000?

Finished rows are kept, so repeating the command goes on. Delete the CSV files to start afresh.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from experiments.small_buffer.protocol import TASKS, at_rate, learner
from grim_jax.agents.dqn import DQN
from grim_jax.engine.compiling import keep_freed_memory
from grim_jax.engine.driver import Driver, stage_keys

HERE = Path(__file__).parent
SEEDS, TUNING_SEEDS = (0, 1, 2, 3, 4), (100, 101)
RATES = (3e-3, 1e-3, 3e-4, 1e-4)
TUNED_AT = {32: 32, 10_000: 10_000, 1000: 10_000}
"""Each buffer size, and the size at which its learning rate is chosen."""
NETWORKS = ("elephant", "relu", "relu-control")


@dataclass(frozen=True)
class AtRate:
    """DQN with its learning rate as an input, so that one program serves every rate."""

    dqn: DQN
    steps: int
    stride: int = 1

    def init(self, key: Array, rate: Array) -> Any:
        return self.dqn.init(key, None)

    def step(self, state: Any, rate: Array, key: Array, iteration: Array) -> Any:
        return at_rate(self.dqn, rate).step(state, None, key, iteration)


def scores(task: str, network: str, buffer: int, rows: list[tuple[float, int]]) -> np.ndarray:
    """For each (rate, seed), the mean return of the episodes that end in training's last tenth."""
    dqn = learner(task, network, buffer)
    steps = dqn.steps
    rates, seeds = zip(*rows, strict=True)
    driver = Driver(AtRate(dqn, steps), stage_keys(seeds, f"teacher {task}"), jnp.array(rates))
    driver.advance(steps * 9 // 10)
    total, episodes = driver.advance(steps)["return"]
    return total / episodes


def measured(file: str, task: str, network: str, buffer: int, rows: list[Any]) -> pd.DataFrame:
    path, cell = HERE / file, {"task": task, "network": network, "buffer": buffer}
    if path.exists():
        table = pd.read_csv(path)
        if len(done := table[(table[list(cell)] == pd.Series(cell)).all(axis=1)]):
            return done
    rates, seeds = zip(*rows, strict=True)
    score = scores(task, network, buffer, rows).round(1)
    table = pd.DataFrame(cell | {"rate": rates, "seed": seeds, "score": score})
    table.to_csv(path, mode="a", header=not path.exists(), index=False)
    print(file, cell, score, flush=True)
    return table


def main() -> None:
    keep_freed_memory()
    grid = [(rate, seed) for rate in RATES for seed in TUNING_SEEDS]
    for buffer, tuned_at in TUNED_AT.items():
        for task in TASKS:
            for network in NETWORKS:
                tuning = measured("tuning.csv", task, network, tuned_at, grid)
                rate = tuning.groupby("rate")["score"].mean().idxmax()
                measured("scores.csv", task, network, buffer, [(rate, seed) for seed in SEEDS])


if __name__ == "__main__":
    main()
