"""One statistic for each question. Figures, the page and the CSV files all come from these.

Each is a mean over seeds for each game, then a mean over games. So a seed whose teacher was too
weak to count changes no game's weight. Intervals resample whole seeds (Agarwal et al. 2021).
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from grim_jax.errors import unknown
from grim_jax.results import measures as defined
from grim_jax.results.run import Run, tables_of
from grim_jax.results.tables import Tables, retention

__all__ = [
    "aggregates",
    "by_seed",
    "curves",
    "interval",
    "measures",
    "over_orders",
    "paired_differences",
    "retention_matrix",
    "sweep",
    "training_curves",
]

MIN_SEEDS = 5
"""With fewer seeds, a bootstrap interval would be far too narrow. Show the seeds instead."""
RESAMPLES = 2000
MEASURES = "retention", "learning", "forgetting"
ALL = "all"
"""In place of a game, for the mean over games."""
Results = Run | Tables


def by_seed(run: Results, method: str, measure: str = "retention") -> pd.DataFrame:
    """A row per finished seed and a column per game that counts. A weak teacher gives NaN.

    Args:
        measure: "retention" is `retained` on every game but the last, and "forgetting" covers the
            same games. "learning" is the share of each teacher's skill that the LTM had just
            after its game, on every game but the first. "retained" covers every game.
            `docs/reports.md` defines the others.
    """
    tables = tables_of(run)
    if method not in tables.methods:
        raise unknown("method", method, tables.methods)
    if measure not in defined.MEASURES:
        raise unknown("measure", measure, defined.MEASURES)
    return _trimmed(defined.cells(tables, method, measure))


def interval(
    values: ArrayLike, statistic: Callable[[np.ndarray], float] = np.mean
) -> tuple[float, float]:
    """The 95% percentile bootstrap interval over rows, one per seed. NaN for fewer than 5."""
    rows = np.asarray(values)
    return _bootstrap(len(rows), lambda picks: np.array([statistic(rows[p]) for p in picks]))


def aggregates(run: Results) -> pd.DataFrame:
    """Each method's retention, learning and forgetting, on the seeds that it has finished."""
    tables = tables_of(run)
    rows = [
        {"measure": measure, "method": method, **_estimate(cells)}
        for measure in MEASURES
        for method in tables.methods
        if (cells := by_seed(tables, method, measure)).size
    ]
    return pd.DataFrame(rows, columns=["measure", "method", *_ESTIMATE])


def measures(run: Results) -> pd.DataFrame:
    """Every measure that is defined for each method: over "all" its games, and on each."""
    tables, rows = tables_of(run), []
    for measure, method in itertools.product(defined.MEASURES, tables.methods):
        for task, cells in _parts(by_seed(tables, method, measure)):
            rows.append({"measure": measure, "method": method, "task": task} | _estimate(cells))
    return pd.DataFrame(rows, columns=["measure", "method", "task", *_ESTIMATE])


def over_orders(orders: Run | Sequence[Results]) -> pd.DataFrame:
    """Every measure over a run's orders and seeds together, or over a list of runs.

    The interval resamples orders and seeds apart, since a seed's teachers serve every order (Owen
    2007, the pigeonhole bootstrap). `by_seed` has a value for each order and seed.
    """
    each = [tables_of(run) for run in (orders.orders if isinstance(orders, Run) else orders)]
    methods, rows = dict.fromkeys(name for tables in each for name in tables.methods), []
    for measure, method in itertools.product(defined.MEASURES, methods):
        means = [by_seed(t, method, measure).mean(axis=1) for t in each if method in t.methods]
        if (grid := _trimmed(pd.concat(means, axis=1)).to_numpy()).size:
            rng, found = np.random.default_rng(0), grid[~np.isnan(grid)]
            seeds, columns = (rng.integers(n, size=(RESAMPLES, n)) for n in grid.shape)
            again = _mean(grid[seeds[:, :, None], columns[:, None]])
            ends = np.nanpercentile(again, [2.5, 97.5]) if len(found) >= MIN_SEEDS else [np.nan] * 2
            dots = " ".join(f"{value:.6g}" for value in found)
            rows.append([measure, method, float(_mean(grid)), *ends, *grid.shape, dots])
    return pd.DataFrame(rows, columns=["measure", "method", *_ESTIMATE[:4], "orders", "by_seed"])


def paired_differences(
    run: Results, baseline: str | None = None, measures: tuple[str, ...] = MEASURES[:2]
) -> pd.DataFrame:
    """Each method minus `baseline`, on the seeds and games that both have: by game, and "all".

    The baseline is by default `none`, or else the first method.
    """
    tables, rows = tables_of(run), []
    baseline = baseline or tables.usual_baseline
    for measure in measures if tables.methods else ():
        theirs = by_seed(tables, baseline, measure)
        for method in (name for name in tables.methods if name != baseline):
            gaps = _trimmed(by_seed(tables, method, measure) - theirs)
            for task, cells in _parts(gaps[[task for task in tables.tasks if task in gaps]]):
                names = {"measure": measure, "method": method, "baseline": baseline, "task": task}
                rows.append(names | _estimate(cells))
    return pd.DataFrame(rows, columns=["measure", "method", "baseline", "task", *_ESTIMATE])


def retention_matrix(run: Results) -> pd.DataFrame:
    """Each game's mean `retained`, after it and after each later game."""
    shares = retention(tables_of(run)).dropna(subset="retained")
    groups = shares.groupby(["method", "after", "task"], sort=False)["retained"]
    return groups.agg(retained="mean", seeds="count").reset_index()


def sweep(run: Results) -> pd.DataFrame:
    """A row per point of the run's sweeps. Points of one sweep are compared on common seeds."""
    tables, rows = tables_of(run), []
    for points in tables.sweeps:
        cells = {
            name: by_seed(tables, name, "retained").notna()
            for name in points
            if name in tables.methods
        }
        common = _shared([mask for mask in cells.values() if mask.size])
        for name, (base, values) in points.items():
            row: dict[str, object] = {"method": name, **values, "seeds": 0}
            if name in cells and cells[name].size:
                retained = _trimmed(by_seed(tables, name, "retained").where(common))
                row |= {"seeds": len(retained), **retained.mean()}
                row |= {
                    "mean_retained": float(_mean(retained.to_numpy())),
                    "std_retained": retained.mean(axis=1).std(),
                }
                for measure in MEASURES[:2]:
                    found = _estimate(_trimmed(by_seed(tables, name, measure).where(common)))
                    row |= {
                        measure: found["mean"],
                        f"{measure}_low": found["low"],
                        f"{measure}_high": found["high"],
                        f"{measure}_seeds": found["seeds"],
                        f"{measure}_by_seed": found["by_seed"],
                    }
            rows.append(row | {"base": base})
    settings = dict.fromkeys(s for points in tables.sweeps for _, v in points.values() for s in v)
    ranges = [
        f"{measure}{end}"
        for measure in MEASURES[:2]
        for end in ("", "_low", "_high", "_seeds", "_by_seed")
    ]
    columns = ["method", *settings, "seeds", *tables.tasks, "mean_retained", "std_retained"]
    return pd.DataFrame(rows, columns=[*columns, *ranges, "base"])


def curves(run: Results) -> pd.DataFrame:
    """Scores over seeds, at the steps where they were measured.

    A stage's last score is that of the weights it kept, which may be from an earlier step. Those
    rows have `kept` true, and that step. The others have only steps that every seed measured.
    """
    tables, stage = tables_of(run), ["method", "seed", "stage", "train_task"]
    scores = tables.scores.merge(tables.stages[[*stage, "kept_step"]], "left", stage)
    last = ~scores.duplicated([*stage, "eval_task"], keep="last") & scores["kept_step"].notna()
    kept = scores[last].assign(step=lambda rows: rows["kept_step"].astype(int), kept=True)
    measured = scores[~last | (scores["kept_step"] == scores["step"])].assign(kept=False)
    line = ["method", "stage", "train_task", "eval_task"]
    table = _bands(pd.concat([measured, kept]), [*line, "kept", "step"], "mean_return")
    seeds = scores.groupby(line)["seed"].nunique().rename("of")
    table = table.join(seeds, on=line)
    return table[table["kept"] | (table["seeds"] == table["of"])].drop(columns="of")


def training_curves(run: Results) -> pd.DataFrame:
    """Losses and training returns over seeds."""
    names = ["method", "stage", "train_task", "metric", "step"]
    return _bands(tables_of(run).training, names, "value")


_ESTIMATE = ["mean", "low", "high", "seeds", "games", "by_seed"]


def _parts(cells: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    parts = [(ALL, cells), *((task, cells[[task]].dropna()) for task in cells)]
    return parts if cells.size else []


def _estimate(cells: pd.DataFrame) -> dict[str, object]:
    """`by_seed` has each seed's mean over the games that it has."""
    values = cells.to_numpy()
    each = " ".join(f"{value:.6g}" for value in cells.mean(axis=1))
    found = [
        float(_mean(values)),
        *_bootstrap(len(values), lambda picks: _mean(values[picks])),
        *values.shape,
        each,
    ]
    return dict(zip(_ESTIMATE, found, strict=True))


def _bootstrap(seeds: int, statistics: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
    """`statistics` gives a number for each row of resampled seeds."""
    if seeds < MIN_SEEDS:
        return math.nan, math.nan
    low, high = stats.bootstrap(
        (np.arange(seeds),),
        lambda picks, axis: statistics(np.atleast_2d(picks)).reshape(picks.shape[:-1]),
        n_resamples=RESAMPLES,
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(low), float(high)


def _mean(values: np.ndarray) -> np.ndarray:
    """Over seeds and then over games, which are the last two axes. NaN is left out."""
    means = np.ma.masked_invalid(values).mean(axis=-2).mean(axis=-1)
    return np.ma.filled(means, math.nan)


def _trimmed(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.dropna(how="all").dropna(axis=1, how="all").astype(float)


def _shared(masks: list[pd.DataFrame]) -> pd.DataFrame:
    """The seeds and games that are in every mask."""
    if not masks:
        return pd.DataFrame()
    return pd.concat(masks).fillna(False).astype(int).groupby(level=0).sum() == len(masks)


def _bands(rows: pd.DataFrame, names: list[str], column: str) -> pd.DataFrame:
    groups = rows.groupby(names, sort=False)[column]
    return groups.agg(mean="mean", lowest="min", highest="max", seeds="count").reset_index()
