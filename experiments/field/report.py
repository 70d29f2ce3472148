"""The comparison's table and figure, from the tables that `run` has left beside this file.

Usage: python -m experiments.field.report
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

import grim_jax
from grim_jax.figures.comparisons import draw_aggregates
from grim_jax.statistics import MEASURES, over_orders

HERE = Path(__file__).parent
ORDERS = [HERE / f"order-{i + 1}" for i in range(3)]


def capped(tables: grim_jax.Tables) -> grim_jax.Tables:
    """No score counts for more than its teacher's, or one weak teacher would decide each mean."""
    rows = tables.summary
    kept = rows["retained"].clip(upper=1)
    learnt = (rows["retained"] + rows["forgetting"]).clip(upper=1)
    return replace(tables, summary=rows.assign(retained=kept, forgetting=learnt - kept))


def main() -> None:
    orders = [grim_jax.load_tables(folder) for folder in ORDERS]
    measures = over_orders([capped(tables) for tables in orders])
    measures = measures[measures["measure"].isin(["retained", *MEASURES])]
    measures.to_csv(HERE / "measures.csv", index=False, float_format="%.4g")
    draw_aggregates(measures[measures["measure"].isin(MEASURES)]).savefig(HERE / "field.png")

    rows = pd.concat([tables.summary for tables in orders])
    games = rows.groupby(["method", "task"], sort=False)[["teacher", "learned", "final"]]
    games = games.agg(["mean", "std"]).pipe(lambda t: t.set_axis(map("_".join, t), axis=1))
    games.to_csv(HERE / "games.csv", float_format="%.4g")


if __name__ == "__main__":
    main()
