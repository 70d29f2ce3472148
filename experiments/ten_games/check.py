"""Count the bytes of `zoo:ten-games`, and score it in plain Gymnasium beside its run's scores.

Usage: python -m experiments.ten_games.check. It needs `pip install opencv-python-headless`.
"""

from pathlib import Path

import jax
import numpy as np
import pandas as pd

import grim_jax
from experiments.policies.check import in_gymnasium
from grim_jax import zoo
from grim_jax.engine.compiling import keep_freed_memory
from grim_jax.envs.tasks import game_of
from grim_jax.storage.agents import read_agent

HERE, NAME = Path(__file__).parent, "zoo:ten-games"


def sizes() -> pd.DataFrame:
    """Weights are 4 bytes each, or 2. A generator's tiles and indices are integers either way."""
    parts = {
        "network": grim_jax.load_policy(NAME),
        "memory": read_agent(NAME).agent.memories["generator"][1],
        "teachers": [grim_jax.load_policy(f"zoo:{game}") for game in zoo.games()],
    }
    rows = []
    for part, tree in parts.items():
        leaves = jax.tree.leaves(tree)
        floats = sum(x.nbytes for x in leaves if x.dtype == np.float32)
        whole = sum(x.nbytes for x in leaves)
        rows.append([part, whole, whole - floats // 2])
    return pd.DataFrame(rows, columns=["part", "float32", "float16"])


def scores() -> pd.DataFrame:
    policy, rows = grim_jax.load_policy(NAME), []
    *_, (_, _, final) = read_agent(NAME).agent.scores
    for ours in final:
        plain = in_gymnasium(policy, game_of(ours.eval_task))
        errors = ours.std_return / np.sqrt(ours.episodes - 1), plain.std() / np.sqrt(len(plain) - 1)
        rows.append([ours.eval_task, ours.mean_return, errors[0], plain.mean(), errors[1]])
    return pd.DataFrame(rows, columns=["task", "ours", "error", "gymnasium", "gymnasium_error"])


if __name__ == "__main__":
    keep_freed_memory()
    for measure, name in (sizes, "bytes"), (scores, "gymnasium"):
        (table := measure().round(2)).to_csv(HERE / f"{name}.csv", index=False)
        print(table.to_string(index=False), flush=True)
