"""The cosine kernel between the states of a run's games, at each task boundary."""

import io
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from grim_jax.analysis.kernels import action_ntk
from grim_jax.errors import InputError
from grim_jax.execution.states import states_under
from grim_jax.policy import Policy
from grim_jax.storage.folder import Finished, Folder

MAX_STATES = 1024
COLUMNS = ["method", "seed", "after", "task", "other_task", "mean_cosine", "mean_abs_cosine"]


class Kernels(NamedTuple):
    """What `measure_kernels` left in a run folder."""

    table: pd.DataFrame
    matrices: dict[str, dict[str, np.ndarray]]
    """By method, then by the task just learnt, for one seed. Rows go game by game."""
    tasks: list[str]


def measure_kernels(folder: Folder, states: int, tell: Callable[[str], None]) -> pd.DataFrame:
    """Write `ntk.csv` and `ntk.npz`. Each game's teacher collects the states, afresh."""
    if not 2 <= states <= MAX_STATES:
        raise InputError(f"--states must be from 2 to {MAX_STATES}, not {states}")
    stages = list(folder.finished())
    teachers = {(s.method, s.seed, s.task): s for s in stages if s.kind == "teacher"}
    collected: dict[tuple[str, int], Array] = {}

    def states_of(teacher: Finished) -> Array:
        if (teacher.key, teacher.seed) not in collected:
            rules = folder.method_config(teacher.method).env
            found = states_under(rules, folder.policy(teacher), teacher.task, states, teacher.seed)
            collected[teacher.key, teacher.seed] = found
        return collected[teacher.key, teacher.seed]

    rows, matrices, shown = [], {}, dict[str, int]()
    known: dict[tuple[object, ...], list[list[object]]] = {}
    for ltm in (stage for stage in stages if stage.kind == "ltm"):
        theirs = [teachers.get((ltm.method, ltm.seed, task)) for task in folder.tasks]
        if not all(theirs):
            continue
        key = (ltm.key, ltm.seed, *(teacher.key for teacher in theirs if teacher))
        show = shown.setdefault(ltm.method, ltm.seed) == ltm.seed
        if show or key not in known:
            tell(f"{ltm.method}, seed {ltm.seed}, after {ltm.task}")
            batch = jnp.concatenate([states_of(teacher) for teacher in theirs if teacher])
            kernel = np.asarray(_cosines(folder.policy(ltm), batch))
            known[key] = block_means(kernel, folder.tasks)
            if show:
                matrices[f"{ltm.method} {ltm.task}"] = kernel
        rows += [[ltm.method, ltm.seed, ltm.task, *means] for means in known[key]]
    if not rows:
        raise InputError(f"{folder.path} has no finished LTM yet")
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **matrices)
    folder.write("ntk.npz", file.getvalue())
    table = pd.DataFrame(rows, columns=COLUMNS)
    folder.write("ntk.csv", table.to_csv(index=False, lineterminator="\n"))
    return table


def read_kernels(folder: Folder) -> Kernels | None:
    if not (folder.path / "ntk.csv").exists():
        return None
    table = pd.read_csv(folder.path / "ntk.csv", keep_default_na=False, dtype={"method": str})
    matrices: dict[str, dict[str, np.ndarray]] = {}
    for name, matrix in np.load(folder.path / "ntk.npz").items():
        method, after = name.split()
        matrices.setdefault(method, {})[after] = matrix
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
