"""Aggregates over seeds, with bootstrap intervals (Agarwal et al. 2021)."""

import itertools
import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

MIN_SEEDS = 5
"""With fewer seeds, a bootstrap interval would be far too narrow. Show the seeds instead."""

MAX_PAIRED_METHODS = 8
"""With more methods, each is compared with the first alone."""


def by_seed(summary: pd.DataFrame, method: str, column: str) -> pd.DataFrame:
    """A row per finished seed and a column per game. A game with a weak teacher is NaN."""
    rows = summary[summary["method"] == method]
    return rows.pivot(index="seed", columns="task", values=column).dropna(how="all")


def interquartile_mean(values: np.ndarray) -> float:
    """The mean of the middle half."""
    return float(stats.trim_mean(values[~np.isnan(values)], 0.25))


def interval(rows: np.ndarray, statistic: Callable[[np.ndarray], float]) -> tuple[float, float]:
    """The 95% percentile interval. It resamples whole seeds, as their games share a network."""
    if len(rows) < MIN_SEEDS:
        return math.nan, math.nan
    result = stats.bootstrap(
        (np.arange(len(rows)),),
        lambda picked: statistic(rows[picked]),
        n_resamples=2000,
        vectorized=False,
        method="percentile",
        rng=0,
    )
    return float(result.confidence_interval.low), float(result.confidence_interval.high)


def aggregates(summary: pd.DataFrame, column: str) -> pd.DataFrame:
    """Each method's interquartile mean over seeds and games."""
    rows = []
    for method in summary["method"].unique():
        if (values := by_seed(summary, method, column).to_numpy()).size:
            low, high = interval(values, interquartile_mean)
            rows.append([method, len(values), interquartile_mean(values), low, high])
    return pd.DataFrame(rows, columns=["method", "seeds", "iqm", "low", "high"])


def paired_differences(summary: pd.DataFrame) -> pd.DataFrame:
    """Differences in `retained`, averaged over games, between methods on the seeds they share."""
    methods = list(summary["method"].unique())
    pairs = list(itertools.combinations(methods, 2))
    if len(methods) > MAX_PAIRED_METHODS:
        pairs = pairs[: len(methods) - 1]
    rows = []
    for base, method in pairs:
        gaps = by_seed(summary, method, "retained") - by_seed(summary, base, "retained")
        if (values := gaps.mean(axis=1).dropna().to_numpy()).size:
            rows.append([method, base, values.mean(), *interval(values, np.mean), values.tolist()])
    return pd.DataFrame(rows, columns=["method", "minus", "difference", "low", "high", "by_seed"])
