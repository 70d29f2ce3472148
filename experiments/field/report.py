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
OURS = "grim-plus"
COLUMNS = ["retained", f"minus {OURS}", "the same without Seaquest", "forgetting", "uncapped"]
NEEDS = ["stores", "bytes", "needs_label", "game_steps"]


def capped(tables: grim_jax.Tables) -> grim_jax.Tables:
    """No score counts for more than its teacher's, or one weak teacher would decide each mean."""
    rows = tables.summary
    kept = rows["retained"].clip(upper=1)
    learnt = (rows["retained"] + rows["forgetting"]).clip(upper=1)
    return replace(tables, summary=rows.assign(retained=kept, forgetting=learnt - kept))


def minus_ours(tables: grim_jax.Tables) -> grim_jax.Tables:
    """Paired by seed and game."""
    rows = tables.summary
    ours = rows["retained"].where(rows["method"] == OURS)
    gap = rows["retained"] - ours.groupby([rows["seed"], rows["task"]]).transform("max")
    return replace(tables, summary=rows.assign(retained=gap))


def measured(orders: list[grim_jax.Tables]) -> pd.DataFrame:
    """A row for each measure and method. All are capped, but the one that says otherwise."""
    limited = [capped(tables) for tables in orders]
    gaps = [minus_ours(tables) for tables in limited]
    steady = [replace(t, summary=t.summary.query("task != 'minatar/seaquest'")) for t in gaps]
    kinds = {f"minus {OURS}": gaps, "the same without Seaquest": steady, "uncapped": orders}
    every = over_orders(limited)
    parts = [every[every["measure"].isin(["retained", *MEASURES])]]
    for name, each in kinds.items():
        parts.append(over_orders(each).query("measure == 'retained'").assign(measure=name))
    return pd.concat(parts, ignore_index=True)


def table(measures: pd.DataFrame) -> pd.DataFrame:
    """What each method scores, best first, beside what it needs."""
    cells = measures.apply("{0[mean]:z.2f} [{0[low]:z.2f}, {0[high]:z.2f}]".format, axis=1)
    wide = measures.assign(cell=cells).pivot(index="method", columns="measure", values="cell")
    ranked = measures.query("measure == 'retained'").sort_values("mean", ascending=False)
    needs = pd.read_csv(HERE / "methods.csv", index_col="method")
    return wide.loc[ranked["method"], COLUMNS].join(needs[NEEDS])


def main() -> None:
    orders = [grim_jax.load_tables(folder) for folder in ORDERS]
    measures = measured(orders)
    measures.to_csv(HERE / "measures.csv", index=False, float_format="%.4g")
    table(measures).to_csv(HERE / "table.csv")
    draw_aggregates(measures[measures["measure"].isin(MEASURES)]).savefig(HERE / "field.png")

    rows = pd.concat([tables.summary for tables in orders])
    games = rows.groupby(["method", "task"], sort=False)[["teacher", "learned", "final"]]
    games = games.agg(["mean", "std"]).pipe(lambda t: t.set_axis(map("_".join, t), axis=1))
    games.to_csv(HERE / "games.csv", float_format="%.4g")


if __name__ == "__main__":
    main()
