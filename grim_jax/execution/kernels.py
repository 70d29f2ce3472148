"""The cosine kernel between the states of a run's games, at each task boundary."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from grim_jax.analysis.kernels import action_ntk
from grim_jax.errors import InputError
from grim_jax.execution.states import boundaries
from grim_jax.files import read_archive, write_archive
from grim_jax.pipeline.user_code import Code
from grim_jax.policy import Policy
from grim_jax.storage.folder import Folder

MAX_STATES = 1024
COLUMNS = ["method", "seed", "after", "task", "other_task", "mean_cosine", "mean_abs_cosine"]


class Kernels(NamedTuple):
    """What `measure_kernels` left in a run folder."""

    table: pd.DataFrame
    matrices: dict[str, dict[str, np.ndarray]]
    """By method, then by the task just learnt, for one seed. Rows go game by game."""
    tasks: list[str]


def measure_kernels(
    folder: Folder, states: int, code: Code, tell: Callable[[str], None]
) -> pd.DataFrame:
    """Write `ntk.csv` and `ntk.npz`. Each game's teacher collects the states, afresh."""
    if not 2 <= states <= MAX_STATES:
        raise InputError(f"--states must be from 2 to {MAX_STATES}, not {states}")
    rows, matrices, shown = [], {}, dict[str, int]()
    known: dict[tuple[object, ...], list[list[object]]] = {}
    for ltm, policy, batch, key in boundaries(folder, states, code):
        show = shown.setdefault(ltm.method, ltm.seed) == ltm.seed
        if show or key not in known:
            tell(f"{ltm.method}, seed {ltm.seed}, after {ltm.task}")
            kernel = np.asarray(_cosines(policy, batch))
            known[key] = block_means(kernel, folder.tasks)
            if show:
                matrices[f"{ltm.method} {ltm.task}"] = kernel
        rows += [[ltm.method, ltm.seed, ltm.task, *means] for means in known[key]]
    if not rows:
        raise InputError(f"{folder.path} has no finished LTM yet")
    write_archive(folder.path / "ntk.npz", matrices)
    table = pd.DataFrame(rows, columns=COLUMNS)
    folder.write("ntk.csv", table.to_csv(index=False, lineterminator="\n"))
    return table


def read_kernels(folder: Folder) -> Kernels | None:
    """None if they were never measured. Raises InputError if either file is damaged."""
    if not (path := folder.path / "ntk.csv").exists():
        return None
    arrays = read_archive(folder.path / "ntk.npz", "kernels")
    try:
        table = pd.read_csv(path, keep_default_na=False, dtype={"method": str})[COLUMNS]
        table = table.astype({"mean_cosine": float, "mean_abs_cosine": float})
        matrices: dict[str, dict[str, np.ndarray]] = {}
        for name, matrix in arrays.items():
            method, after = name.split()
            matrices.setdefault(method, {})[after] = matrix.astype("float32").reshape(
                len(matrix), len(matrix)
            )
        if not matrices or table.empty or not set(table["task"]) <= set(folder.tasks):
            raise ValueError("it is incomplete")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot read {path} with its ntk.npz: {error}") from None
    return Kernels(table, matrices, list(table["task"].unique()))


def block_means(kernel: np.ndarray, tasks: list[str]) -> list[list[object]]:
    """The mean cosine, and its mean size, for each pair of games. No state pairs with itself."""
    n = len(kernel) // len(tasks)
    blocks = kernel.reshape(len(tasks), n, len(tasks), n)
    rows: list[list[object]] = []
    for i, j in itertools.combinations_with_replacement(range(len(tasks)), 2):
        cosines = blocks[i, :, j][~np.eye(n, dtype=bool)] if i == j else blocks[i, :, j]
        rows.append([tasks[i], tasks[j], float(cosines.mean()), float(np.abs(cosines).mean())])
    return rows


@jax.jit
def _cosines(policy: Policy, states: Array) -> Array:
    return action_ntk(policy.apply, policy.params, states, cosine=True)
