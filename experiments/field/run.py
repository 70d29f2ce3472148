"""The field's baselines beside ours on five MinAtar games, each at the best point of its search.

Usage: python -m experiments.field.run OUT [SEED ...]. Repeating the command goes on: it skips each
order and seed that the tables beside this file have. Delete those to run afresh.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd

import grim_jax
from experiments.field import tune
from experiments.tuning import label
from grim_jax.figures.comparisons import draw_aggregates
from grim_jax.files import replace_file
from grim_jax.statistics import MEASURES, over_orders

HERE, SEEDS, ORDERS = Path(__file__).parent, (10, 11, 12), 3


def has(folder: Path, seed: int) -> bool:
    path = folder / "summary.csv"
    return path.exists() and seed in pd.read_csv(path)["seed"].to_numpy()


def add(folder: Path, tables: grim_jax.Tables) -> None:
    """One seed's rows. The summary goes last, since it marks them as there."""
    for name in "stages", "training", "scores", "summary":
        path, new = folder / f"{name}.csv", getattr(tables, name)
        old = [pd.read_csv(path).query("seed not in @new.seed")] if path.exists() else []
        rows = pd.concat([*old, new]).sort_values("seed", kind="stable")
        replace_file(path, rows.to_csv(index=False, float_format="%.6g"))


def main(out: Path, seeds: list[int]) -> None:
    best = {method: tune.best(out / "tuning", method) for method in tune.LADDERS}
    variants = {label(name, point): tune.variant(name, point) for name, point in best.items()}
    plain = dict(zip(variants, best, strict=True))
    kept = [HERE / f"order-{i + 1}" for i in range(ORDERS)]
    for seed in (seed for seed in seeds if not all(has(folder, seed) for folder in kept)):
        config = grim_jax.preset(tune.PRESET, methods=list(variants), variants=variants)
        config = config.override(seeds=[seed], orders=ORDERS, until="teachers")
        for order, folder in zip(grim_jax.run(config, out / str(seed)).orders, kept, strict=True):
            if not has(folder, seed):
                run = grim_jax.run(order.config.override(orders=1, until="end"), order.path)
                add(folder, run.tables.select(plain))
                shutil.copy(run.path / "methods.csv", HERE)
    if all(has(folder, seed) for folder in kept for seed in SEEDS):
        measures = over_orders([grim_jax.load_tables(folder) for folder in kept])
        measures.to_csv(HERE / "measures.csv", index=False, float_format="%.4g")
        draw_aggregates(measures[measures["measure"].isin(MEASURES)]).savefig(HERE / "field.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [*map(int, sys.argv[2:] or SEEDS)])
