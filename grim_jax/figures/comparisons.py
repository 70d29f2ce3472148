"""Figures that set methods side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grim_jax import statistics
from grim_jax.errors import unknown
from grim_jax.figures.style import Palette, add_legend, colours, game_title, panels, plain
from grim_jax.results.run import tables_of
from grim_jax.statistics import ALL, MEASURES, Results

_TITLES = {
    "retention": "retention of earlier games",
    "learning": "learning of new games",
    "forgetting": "forgetting of earlier games",
}


def aggregates(
    run: Results, ax: Axes | None = None, *, measure: str | None = None, palette: Palette = None
) -> Figure:
    """Each method's mean as a line, in its 95% interval. With under 5 seeds, a dot per seed."""
    tables = tables_of(run)
    return draw_aggregates(
        statistics.aggregates(tables), ax, measure, colours(tables.methods, palette)
    )


def draw_aggregates(
    table: pd.DataFrame, ax: Axes | None = None, measure: str | None = None, colour: Palette = None
) -> Figure:
    measures, methods = (
        _chosen(table["measure"].unique(), measure, ax),
        list(table["method"].unique()),
    )
    figure, axes = panels(ax, len(measures), 3, (2.7, 0.3 + 0.36 * len(methods)), sharey=True)
    for panel, name in zip(axes, measures, strict=True):
        _estimates(
            panel, table[table["measure"] == name], methods, colour or colours(methods, None)
        )
        panel.set_xlabel(_TITLES[name])
    return figure


def differences(
    run: Results,
    ax: Axes | None = None,
    *,
    baseline: str | None = None,
    measure: str | None = None,
    palette: Palette = None,
) -> Figure:
    """Each method minus the baseline, paired by seed, drawn as in `aggregates`."""
    tables = tables_of(run)
    table = statistics.paired_differences(tables, baseline, (measure,) if measure else MEASURES[:2])
    table = table[table["task"] == ALL]
    measures, methods = (
        _chosen(table["measure"].unique(), measure, ax),
        list(table["method"].unique()),
    )
    figure, axes = panels(ax, len(measures), 2, (3.8, 0.4 + 0.36 * len(methods)), sharey=True)
    for panel, name in zip(axes, measures, strict=True):
        _estimates(
            panel, table[table["measure"] == name], methods, colours(tables.methods, palette)
        )
        panel.set_xlabel(plain(f"{name}, minus {table['baseline'].iloc[0]}", 40))
    return figure


def retention_matrix(run: Results, ax: Axes | None = None, *, method: str | None = None) -> Figure:
    """For each method, every game's mean `retained` after it and after each later game."""
    tables = tables_of(run)
    table, tasks = statistics.retention_matrix(tables), tables.tasks
    methods = _chosen(table["method"].unique(), method, ax)
    cell, names, turns = 0.9 + 0.42 * len(tasks), [game_title(t) for t in tasks], tables.turns
    height = cell + 0.3 + 0.42 * (len(turns) - len(tasks))
    figure, axes = panels(
        ax, len(methods), max(1, int(8.5 / cell)), (cell + 0.5, height), sharey=True
    )
    for panel, name in zip(axes, methods, strict=True):
        mine = table[table["method"] == name].pivot(
            index="after", columns="task", values="retained"
        )
        matrix = mine.reindex(index=turns, columns=tasks).to_numpy(float)
        panel.imshow(matrix, "Blues", vmin=0, vmax=1.2)
        for i, j in np.argwhere(~np.isnan(matrix)).tolist():
            shade, text = (
                "white" if matrix[i, j] > 0.7 else "black",
                f"{round(matrix[i, j], 2) + 0:.2f}",
            )
            panel.text(j, i, text, ha="center", va="center", color=shade, size=9)
        panel.set_title(plain(name, int(11 * cell)), size=10)
        panel.set_xticks(range(len(tasks)), names, size=8, rotation=30, ha="right")
        panel.set_yticks(range(len(turns)), [game_title(turn) for turn in turns], size=8)
        panel.set_xlabel("retained on")
    axes[0].set_ylabel("after learning")
    return figure


def sweep(
    run: Results,
    ax: Axes | None = None,
    *,
    setting: str | None = None,
    measure: str | None = None,
    palette: Palette = None,
    legend: bool = True,
) -> Figure:
    """Retention and learning against a swept setting, on common seeds, with 95% intervals.

    With under 5 seeds, each is a small dot. There is a line for each method, and
    for each value of any other swept setting.
    """
    tables = tables_of(run)
    table = statistics.sweep(tables).query("seeds > 0")
    swept = [
        name
        for name in table.columns[1 : table.columns.get_loc("seeds")]
        if table[name].notna().any()
    ]
    measures = [name for name in MEASURES[:2] if table[name].notna().any()]
    wanted = [(s, m) for s in _chosen(swept, setting, ax) for m in _chosen(measures, measure, ax)]
    figure, axes = panels(ax, len(wanted), len(measures), (3.8, 2.5))
    lines = {name: _sweep_lines(table, name, swept) for name, _ in wanted}
    colour = colours([label for each in lines.values() for label in each], palette)
    for panel, (name, column) in zip(axes, wanted, strict=True):
        values = list(dict.fromkeys(table[name].dropna()))
        numeric = all(isinstance(v, int | float) and not isinstance(v, bool) for v in values)
        for label, rows in lines[name].items():
            rows = rows.sort_values(name) if numeric else rows
            x = rows[name] if numeric else [values.index(value) for value in rows[name]]
            low, y, high = (rows[column + end].astype(float) for end in ("_low", "", "_high"))
            count = f"{plain(label)} ({rows['seeds'].min()} seeds)"
            panel.plot(x, y, "o-" if numeric else "o", color=colour[label], label=count)
            panel.vlines(x, low, high, color=colour[label], alpha=0.6)
            for at, seeds in zip(x, rows[f"{column}_by_seed"], strict=True):
                if len(dots := np.array(seeds.split(), float)) < statistics.MIN_SEEDS:
                    panel.scatter([at] * len(dots), dots, 12, colour[label], alpha=0.4)
        if not numeric:
            panel.set_xticks(range(len(values)), [plain(value, 12) for value in values])
        elif 0 < 30 * min(values) < max(values):
            panel.set_xscale("log")
        panel.set(xlabel=name, ylabel=_TITLES[column])
    if legend:
        add_legend(figure, axes, own=ax is None)
    return figure


def _sweep_lines(
    table: pd.DataFrame, setting: str, swept: Sequence[str]
) -> dict[str, pd.DataFrame]:
    rows = table[table[setting].notna()]
    labels = [
        ", ".join(
            [row["base"], *(f"{s} {row[s]}" for s in swept if s != setting and row.notna()[s])]
        )
        for _, row in rows.iterrows()
    ]
    return {str(label): mine for label, mine in rows.groupby(np.array(labels), sort=False)}


def _estimates(
    ax: Axes, table: pd.DataFrame, methods: list[str], colour: Mapping[str, str]
) -> None:
    for row in table.itertuples():
        y, shade = methods.index(row.method), colour[row.method]
        if not np.isnan(row.low):
            ax.barh(y, row.high - row.low, 0.5, row.low, color=shade, alpha=0.6)
        else:
            dots = np.array(row.by_seed.split(), float)
            ax.scatter(dots, [y] * len(dots), color=shade, alpha=0.7)
        ax.plot([row.mean] * 2, [y - 0.35, y + 0.35], color="black")
    ax.use_sticky_edges = False
    ax.axvline(0, color="#bbbbbb", linewidth=1, zorder=0)
    ax.set_ylim(len(methods) - 0.5, -0.5)
    ax.set_yticks(range(len(methods)), [plain(method, 28) for method in methods])
    ax.locator_params(axis="x", nbins=4)


def _chosen(known: Sequence[str], name: str | None, ax: Axes | None) -> list[str]:
    """The panels to draw: the one named, or else all, or the first if there is only `ax`."""
    if name is not None and name not in known:
        raise unknown("panel", name, known)
    return [name] if name is not None else list(known if ax is None else known[:1])
