"""Each teacher's Q-values on its own states. Usage: python -m experiments.figures.q_values RUN

Figure 1 needs games whose Q-values differ severalfold. This writes `q_values.csv` into the run.
"""

import sys

import numpy as np
import pandas as pd

import grim_jax

if __name__ == "__main__":
    run, rows = grim_jax.load(sys.argv[1]), []
    for task, seed in run.summary[["task", "seed"]].drop_duplicates().to_numpy():
        teacher = run.teacher(task, seed)
        q = np.asarray(teacher(grim_jax.collect_states(teacher, task, 2000, seed)))
        rows.append([task, seed, q.mean(), q.std()])
    table = pd.DataFrame(rows, columns=["task", "seed", "mean_q", "std_q"])
    table.to_csv(run.path / "q_values.csv", index=False, float_format="%.4g")
    print(table.groupby("task")[["mean_q", "std_q"]].agg(["mean", "std"]).round(2))
