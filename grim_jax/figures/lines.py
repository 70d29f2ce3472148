"""Figures against training steps. Lines are means, in bands from the lowest seed to the highest."""

from collections.abc import Iterator, Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from grim_jax import statistics
from grim_jax.figures.style import (
    SHARED,
    Palette,
    add_legend,
    chosen_tasks,
    colours,
    game_title,
    panels,
    plain,
)
from grim_jax.results.run import tables_of
from grim_jax.results.tables import Tables
from grim_jax.statistics import Results

_STAGES = {"ltm": "LTM", "scratch": "student"}


def curves(
    run: Results,
    ax: Axes | None = None,
    *,
    task: str | None = None,
    palette: Palette = None,
    legend: bool = True,
) -> Figure:
    """The LTM's score on each game through the whole sequence. A diamond marks kept weights."""
    tables = tables_of(run)
    table, colour = statistics.curves(tables), colours(tables.methods, palette)
    ltm = table[table["stage"] == "ltm"]
    starts, whole = _starts(tables.scores[tables.scores["stage"] == "ltm"], tables), tables.at_once
    tasks = chosen_tasks(tables.tasks if len(ltm) else [], task, ax)
    figure, axes = panels(ax, len(tasks), 1, (7.6, 2.1 if len(tasks) < 6 else 1.4), sharex=True)
    for panel, game in zip(axes, tasks, strict=True):
        for label, trained, rows in _distinct(ltm):
            start = 0 if label in whole else starts[trained]
            _band(panel, rows[rows["eval_task"] == game], start, label, colour)
        _levels(panel, table, game)
        _boundaries(panel, starts, titled=panel is axes[0])
        panel.set_ylabel(f"{plain(game_title(game), 15)}\nscore")
    axes[-1].set_xlabel("LTM steps")
    return _finished(figure, axes, ax, legend)


def students(
    run: Results, ax: Axes | None = None, *, palette: Palette = None, legend: bool = True
) -> Figure:
    """The score of a fresh network that is taught from the first game's generator alone."""
    tables = tables_of(run)
    table, task = statistics.curves(tables), tables.tasks[0]
    rows = table[(table["stage"] == "scratch") & (table["train_task"] == task)]
    figure, [panel] = panels(ax, min(len(rows), 1), 1, (7.2, 2.4))
    for label, _, mine in _distinct(rows):
        _band(panel, mine, 0, label, colours(tables.methods, palette))
    _levels(panel, table, task)
    panel.set(xlabel="student steps", ylabel=f"{game_title(task)} score")
    return _finished(figure, [panel], ax, legend)


def teachers(
    run: Results,
    ax: Axes | None = None,
    *,
    task: str | None = None,
    palette: Palette = None,
    legend: bool = True,
) -> Figure:
    """Each teacher's score while it trains, exploration included."""
    tables = tables_of(run)
    table = statistics.training_curves(tables).query("stage == 'teacher' and metric == 'return'")
    tasks = chosen_tasks(list(table["train_task"].unique()), task, ax)
    figure, axes = panels(ax, len(tasks), 4, (3.6, 2.2) if len(tasks) < 3 else (2.4, 1.9))
    for panel, game in zip(axes, tasks, strict=True):
        for label, _, rows in _distinct(table[table["train_task"] == game]):
            _band(panel, rows, 0, label, colours(tables.methods, palette))
        panel.set(title=game_title(game), xlabel="teacher steps", ylabel="training score")
    return _finished(figure, axes, ax, legend and len(tables.methods) > 1)


def losses(
    run: Results,
    ax: Axes | None = None,
    *,
    stage: str | None = None,
    metric: str | None = None,
    palette: Palette = None,
    legend: bool = True,
) -> Figure:
    """A panel for each metric of each kind of stage, through the whole sequence.

    The LTM's `distillation` and `rehearsal` are its loss's terms before `ltm.alpha` weighs them.
    """
    tables = tables_of(run)
    table, colour = statistics.training_curves(tables), colours(tables.methods, palette)
    table = table[table["metric"] != "return"]
    wanted = [
        (kind, name)
        for kind, rows in table.groupby("stage", sort=False)
        for name in rows["metric"].unique()
        if stage in (None, kind) and metric in (None, name)
    ]
    few, whole = len(tables.turns) < 4, tables.at_once
    figure, axes = panels(ax, len(wanted), 2 if few else 1, (4.2, 1.9) if few else (8.4, 1.9))
    for panel, (kind, name) in zip(axes, wanted, strict=False):
        rows = table[table["stage"] == kind]
        starts = _starts(rows, tables)
        for label, trained, mine in _distinct(rows):
            start = 0 if kind == "ltm" and label in whole else starts[trained]
            _band(panel, mine[mine["metric"] == name], start, label, colour)
        if kind == "ltm" and rows[rows["metric"] == name]["lowest"].min() > 0:
            panel.set_yscale("log")
            low, high = panel.get_ylim()
            if high > 20 * low:
                panel.yaxis.set_minor_formatter(NullFormatter())
        _boundaries(panel, starts, titled=True)
        kind = _STAGES.get(str(kind), str(kind))
        panel.set(xlabel=f"{kind} steps", ylabel=plain(name.replace("_", " "), 16))
        panel.tick_params(which="both", labelsize=8)
    return _finished(figure, axes, ax, legend)


def _distinct(table: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each stage once, with its game. One that methods share is under a neutral name."""
    for task, rows in table.groupby("train_task", sort=False):
        alike: dict[str, list[pd.DataFrame]] = {}
        for _, mine in rows.groupby("method", sort=False):
            alike.setdefault(mine.drop(columns="method").to_csv(index=False), []).append(mine)
        for first, *others in alike.values():
            yield SHARED if others else first["method"].iloc[0], str(task), first


def _starts(rows: pd.DataFrame, tables: Tables) -> dict[str, int]:
    """The step at which each game's stage starts, and under "", where the last one ends.

    A method that learns all games at once starts at 0, and runs beside them all.
    """
    in_turn = rows[(rows["stage"] != "ltm") | ~rows["method"].isin(tables.at_once)]
    lengths = (in_turn if len(in_turn) else rows).groupby("train_task")["step"].max()
    lengths = lengths.reindex(tables.turns).dropna()
    ends = [*lengths.cumsum()[:-1], max(lengths.sum(), rows["step"].max())][: len(lengths)]
    return dict(zip([*lengths.index, ""], [0, *ends], strict=True))


def _band(ax: Axes, rows: pd.DataFrame, start: int, label: str, colour: Mapping[str, str]) -> None:
    kept = rows["kept"] if "kept" in rows else pd.Series(False, rows.index)
    line, marked, shade = rows[~kept].sort_values("step"), rows[kept], colour[label]
    if len(rows):
        x, dot = start + line["step"], "o" if len(line) < 20 else ""
        ax.plot(x, line["mean"], color=shade, label=plain(label), marker=dot, markersize=2.5)
        ax.fill_between(x, line["lowest"], line["highest"], color=shade, alpha=0.15, linewidth=0)
    if len(marked):
        ax.plot(start + marked["step"], marked["mean"], "D", color=shade, mfc="white", ms=5)
        ax.plot([], [], "D", color="black", mfc="white", ms=5, label="kept weights")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.xaxis.set_major_locator(MaxNLocator(max(3, int(ax.bbox.width / 75)), steps=[1, 2, 5, 10]))


def _boundaries(ax: Axes, starts: Mapping[str, int], titled: bool) -> None:
    *tasks, _ = starts
    edges = list(starts.values())
    for edge in edges[1:-1]:
        ax.axvline(edge, color="#bbbbbb", linewidth=1, zorder=0)
    ax.set_xlim(-0.02 * max(edges[-1], 1), 1.02 * max(edges[-1], 1))
    for task, first, last in zip(tasks if titled else [], edges, edges[1:], strict=False):
        title = plain(game_title(task), 24 if len(tasks) < 6 else 9)
        size, place = 9 if len(tasks) < 6 else min(8, 80 / len(tasks)), ax.get_xaxis_transform()
        ax.text((first + last) / 2, 1.03, title, ha="center", size=size, transform=place)


def _levels(ax: Axes, table: pd.DataFrame, task: str) -> None:
    """A line for each different teacher, and one for random play."""
    for stage, style in ("teacher", "--"), ("random", ":"):
        rows = table[(table["stage"] == stage) & (table["eval_task"] == task)]
        for _, mine in rows.groupby("method"):
            last = mine[mine["kept"]] if mine["kept"].any() else mine.tail(1)
            level = (last["mean"] * last["seeds"]).sum() / last["seeds"].sum()
            if not any(
                line.get_label() == stage and line.get_gid() == f"{level:.6g}" for line in ax.lines
            ):
                ax.axhline(level, color="black", ls=style, lw=1, label=stage, gid=f"{level:.6g}")


def _finished(figure: Figure, axes: list[Axes], ax: Axes | None, legend: bool) -> Figure:
    if legend:
        add_legend(figure, axes, own=ax is None)
    return figure
