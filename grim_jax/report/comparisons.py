"""Figures that set methods side by side."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from grim_jax.report import statistics
from grim_jax.report.figures import colours, game_title, plain


def aggregates(summary: pd.DataFrame, last_task: str) -> Figure:
    """Retention over all games, and forgetting over all but the last, which has none."""
    methods = list(summary["method"].unique())
    figure = Figure(figsize=(8, 1.1 + 0.35 * len(methods)), layout="constrained")
    panels = {"retained": summary, "forgetting": summary[summary["task"] != last_task]}
    colour = colours(methods)
    for ax, (column, rows) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for method, seeds, iqm, low, high in statistics.aggregates(rows, column).to_numpy():
            y = methods.index(method)
            if seeds >= statistics.MIN_SEEDS:
                ax.barh(y, high - low, 0.5, low, color=colour[method], alpha=0.6)
            else:
                values = statistics.by_seed(rows, method, column).to_numpy()
                dots = [statistics.interquartile_mean(seed) for seed in values]
                ax.scatter(dots, [y] * seeds, color=colour[method], alpha=0.7)
            ax.plot([iqm, iqm], [y - 0.35, y + 0.35], color="black")
        ax.use_sticky_edges = False
        ax.axvline(0, color="#bbbbbb", linewidth=1, zorder=0)
        ax.set(xlabel=column, ylim=(len(methods) - 0.5, -0.5))
        ax.set_yticks(range(len(methods)), map(plain, methods))
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def retention_matrices(retention: pd.DataFrame, tasks: Sequence[str]) -> Figure:
    """For each method, every game's mean retention at every task boundary."""
    methods = list(retention["method"].unique())
    columns = min(len(methods), 4 if len(tasks) < 4 else 2)
    rows, cell = -(-len(methods) // columns), 0.7 + 0.45 * len(tasks)
    figure = Figure(figsize=(1.6 + cell * columns, 0.8 + cell * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    names = [game_title(task) for task in tasks]
    for ax, method in zip(axes, methods, strict=False):
        means = (
            retention[retention["method"] == method].groupby(["after", "task"])["retained"].mean()
        )
        matrix = np.array([[means.get((after, task), np.nan) for task in tasks] for after in tasks])
        ax.imshow(matrix, "Blues", vmin=0, vmax=1.2)
        for i, j in np.argwhere(~np.isnan(matrix)):
            shade = "white" if matrix[i, j] > 0.7 else "black"
            ax.text(
                j, i, f"{round(matrix[i, j], 2) + 0:.2f}", ha="center", va="center", color=shade
            )
        ax.set_title(plain(method), fontsize=min(11, 170 * cell / 1.6 / len(method)))
        ax.set_xticks(range(len(tasks)), names, fontsize=8, rotation=30, ha="right")
        ax.set_yticks(range(len(tasks)), [f"after {name}" for name in names], fontsize=8)
    for ax in axes[len(methods) :]:
        ax.set_visible(False)
    return figure
