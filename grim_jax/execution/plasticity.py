"""Dormant units and feature rank of a run's LTMs, after each game."""

from collections.abc import Callable

import jax
import pandas as pd

from grim_jax.analysis.plasticity import dormant_share, feature_rank
from grim_jax.errors import InputError
from grim_jax.execution.states import boundaries
from grim_jax.pipeline.user_code import Code
from grim_jax.storage.folder import Folder

MAX_STATES = 2048
COLUMNS = ["method", "seed", "after", "dormant", "rank", "features"]
_layers = jax.jit(lambda policy, x: policy.network.apply(policy.params, x, policy.spec)[1])


def measure_plasticity(
    folder: Folder, states: int, code: Code, tell: Callable[[str], None]
) -> pd.DataFrame:
    """Write `plasticity.csv`. Every LTM of a seed meets the same states, from all the games."""
    if not 2 <= states <= MAX_STATES:
        raise InputError(f"--states must be from 2 to {MAX_STATES}, not {states}")
    rows = []
    for ltm, policy, batch, _ in boundaries(folder, states, code):
        tell(f"{ltm.method}, seed {ltm.seed}, after {ltm.task}")
        if not (layers := jax.device_get(_layers(policy, batch))):
            raise InputError(f"the LTM of {ltm.method} shows no hidden layer to measure")
        found = dormant_share(layers), feature_rank(layers[-1]), layers[-1][0].size
        rows.append([ltm.method, ltm.seed, ltm.task, *found])
    if not rows:
        raise InputError(f"{folder.path} has no finished LTM yet")
    table = pd.DataFrame(rows, columns=COLUMNS)
    folder.write("plasticity.csv", table.to_csv(index=False, lineterminator="\n"))
    return table
