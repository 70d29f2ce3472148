"""The field's baselines beside ours on five MinAtar games, each at the best point of its search.

Usage: python -m experiments.field.run OUT [SEED ...]. Repeating the command goes on: it skips each
order and seed that the tables beside this file have. Delete those to run afresh.
"""

import sys
from pathlib import Path

import pandas as pd

import grim_jax
from experiments.field import report, tune
from experiments.tuning import label
from grim_jax.files import replace_file

SEEDS = 10, 11, 12


def has(folder: Path, seed: int) -> bool:
    path = folder / "summary.csv"
    return path.exists() and seed in pd.read_csv(path)["seed"].to_numpy()


def add(folder: Path, tables: grim_jax.Tables) -> None:
    """One seed's rows. The summary goes last, since it marks them as there."""
    for name in "stages", "scores", "summary":
        path, new = folder / f"{name}.csv", getattr(tables, name)
        old = [pd.read_csv(path).query("seed not in @new.seed")] if path.exists() else []
        rows = pd.concat([*old, new]).sort_values("seed", kind="stable")
        replace_file(path, rows.to_csv(index=False, float_format="%.6g"))


def main(out: Path, seeds: list[int]) -> None:
    best = {method: tune.best(out / "tuning", method) for method in tune.LADDERS}
    variants = {label(name, point): tune.variant(name, point) for name, point in best.items()}
    plain = dict(zip(variants, best, strict=True))
    kept = report.ORDERS
    for seed in (seed for seed in seeds if not all(has(folder, seed) for folder in kept)):
        config = grim_jax.preset(tune.PRESET, methods=list(variants), variants=variants)
        config = config.override(seeds=[seed], orders=len(kept), until="teachers")
        for order, folder in zip(grim_jax.run(config, out / str(seed)).orders, kept, strict=True):
            if not has(folder, seed):
                run = grim_jax.run(order.config.override(orders=1, until="end"), order.path)
                needs = pd.read_csv(run.path / "methods.csv").rename(columns={"method": "trial"})
                needs.insert(0, "method", needs["trial"].map(plain))
                replace_file(report.HERE / "methods.csv", needs.to_csv(index=False))
                add(folder, run.tables.select(plain))
    if all(has(folder, seed) for folder in kept for seed in SEEDS):
        report.main()


if __name__ == "__main__":
    main(Path(sys.argv[1]), [*map(int, sys.argv[2:] or SEEDS)])
