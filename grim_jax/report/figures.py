"""Figures, from tables and arrays. They need no run folder, so notebooks can redraw them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

SHARED = "shared stage"
_COLOURS = {
    SHARED: "#333333",
    "none": "#7f7f7f",
    "noise": "#cc79a7",
    "real": "#009e73",
    "repr": "#e69f00",
    "grim": "#0072b2",
    "grim-plus": "#6a3d9a",
}
_SPARE = ["#d55e00", "#56b4e9", "#882255", "#999933", "#332288", "#44aa99", "#aa4499", "#663300"]


def colours(methods: Sequence[str]) -> dict[str, str]:
    """A built-in method has the same colour in every figure."""
    others = [method for method in methods if method not in _COLOURS]
    return _COLOURS | {method: _SPARE[i % len(_SPARE)] for i, method in enumerate(others)}


def curves(scores: pd.DataFrame) -> Figure:
    """The LTM's score on each game through the whole sequence, from `scores.csv`."""
    tasks = list(dict.fromkeys(scores["train_task"]))
    ltm = scores[scores["stage"] == "ltm"]
    lengths = ltm.groupby("train_task")["step"].max().reindex(tasks, fill_value=0)
    starts = lengths.cumsum() - lengths
    ltm = ltm.assign(at=ltm["step"] + ltm["train_task"].map(starts))
    figure = Figure(figsize=(8, 0.9 + 2.1 * len(tasks)), layout="constrained")
    axes = figure.subplots(len(tasks), sharex=True, squeeze=False)[:, 0]
    for ax, task in zip(axes, tasks, strict=True):
        _bands(
            ax, ltm[ltm["eval_task"] == task], "at", "mean_return", list(scores["method"].unique())
        )
        _levels(ax, scores, task)
        for start in starts.iloc[1:]:
            ax.axvline(start, color="#bbbbbb", linewidth=1, zorder=0)
        ax.set_ylabel(f"{game_title(task)} score")
    for task in tasks:
        if lengths[task]:
            middle, place = starts[task] + lengths[task] / 2, axes[0].get_xaxis_transform()
            gap, size = (" ", 10) if len(tasks) < 4 else ("\n", min(10, 42 / len(tasks)))
            title = f"learning{gap}{game_title(task)}"
            axes[0].text(middle, 1.04, title, ha="center", size=size, transform=place)
    axes[-1].set_xlabel("LTM steps")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def students(scores: pd.DataFrame) -> Figure:
    """The score of a network that is taught from the first generator alone, from `scores.csv`."""
    rows = scores[scores["stage"] == "scratch"]
    task = rows["train_task"].iloc[0]
    figure = Figure(figsize=(8, 3), layout="constrained")
    ax = figure.subplots()
    methods = list(scores["method"].unique())
    _bands(ax, rows[rows["train_task"] == task], "step", "mean_return", methods)
    _levels(ax, scores, task)
    ax.set(xlabel="student steps", ylabel=f"{game_title(task)} score")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def teacher_curves(training: pd.DataFrame) -> Figure:
    """Each teacher's score while it trains, exploration included, from `training.csv`."""
    rows = training[(training["stage"] == "teacher") & (training["metric"] == "return")]
    rows = rows.drop_duplicates(["seed", "train_task", "step", "value"])
    tasks = list(dict.fromkeys(rows["train_task"]))
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    for ax, task in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks, strict=True):
        mine = rows[rows["train_task"] == task]
        if mine["method"].nunique() == 1:
            mine = mine.assign(method=SHARED)
        _bands(ax, mine, "step", "value", list(mine["method"].unique()))
        ax.set(title=game_title(task), xlabel="teacher steps", ylabel="training score")
        if mine["method"].nunique() > 1:
            ax.legend(frameon=False)
    return figure


def losses(training: pd.DataFrame) -> Figure:
    """A panel for each metric of each stage, with each method's mean over seeds."""
    rows, methods = training[training["metric"] != "return"], list(training["method"].unique())
    panels = list(rows.groupby(["stage", "train_task", "metric"], sort=False))
    height = -(-len(panels) // 3)
    figure = Figure(figsize=(9.5, 0.4 + 2 * height), layout="constrained")
    axes, legend = figure.subplots(height, 3, squeeze=False).ravel(), dict[str, Artist]()
    for ax, ((stage, task, metric), mine) in zip(axes, panels, strict=False):
        lines = mine.pivot_table("value", ["seed", "step"], "method")
        if lines.shape[1] > 1 and (lines.nunique(axis=1) == 1).all():
            mine = mine.assign(method=SHARED)
        _bands(ax, mine, "step", "value", methods)
        ax.set_title(f"{stage}, {game_title(str(task))}\n{plain(str(metric))}", fontsize=9)
        ax.set_yscale("log" if mine["value"].min() > 0 and stage == "ltm" else "linear")
        ax.tick_params(which="both", labelsize=8)
        legend |= {str(line.get_label()): line for line in ax.lines}
    for ax in axes[len(panels) :]:
        ax.set_visible(False)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    return figure


def states(rows: Mapping[str, np.ndarray], columns: int = 10) -> Figure:
    """A labelled row of pictures for each batch of states."""
    figure = Figure(figsize=(8, 0.1 + 0.72 * len(rows)), layout="constrained")
    axes = figure.subplots(len(rows), columns, squeeze=False)
    for row, (label, batch) in zip(axes, rows.items(), strict=True):
        for ax, state in zip(row, batch, strict=False):
            ax.imshow(picture(state), interpolation="nearest")
            ax.set(xticks=[], yticks=[])
        row[0].set_ylabel(plain(label), rotation=0, ha="right", va="center")
    return figure


def kernels(matrices: Mapping[str, Mapping[str, np.ndarray]], tasks: Sequence[str]) -> Figure:
    """Cosine kernels: a column per method, and a row per task boundary."""
    size = (1.7 + 2.1 * len(matrices), 0.7 + 2.1 * len(tasks))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(len(tasks), len(matrices), squeeze=False, sharex=True, sharey=True)
    names, middles = [game_title(task) for task in tasks], np.arange(len(tasks)) + 0.5
    for column, (method, by_task) in zip(axes.T, matrices.items(), strict=True):
        column[0].set_title(method)
        for ax, after in zip(column, tasks, strict=True):
            matrix = by_task.get(after, np.full((1, 1), np.nan))
            extent = (0, len(tasks), len(tasks), 0)
            image = ax.imshow(
                matrix, "RdBu_r", vmin=-1, vmax=1, extent=extent, interpolation="none"
            )
            for edge in range(1, len(tasks)):
                ax.axhline(edge, color="black", linewidth=0.5)
                ax.axvline(edge, color="black", linewidth=0.5)
            slant = 0 if len(tasks) < 3 else 90
            ax.set_xticks(middles, names, fontsize=8, rotation=slant)
            ax.set_yticks(middles, names, fontsize=8, rotation=90 - slant, va="center")
    for ax, name in zip(axes[:, 0], names, strict=True):
        ax.set_ylabel(f"after {name}")
    figure.colorbar(image, ax=axes, label="cosine", shrink=0.7)
    return figure


def picture(state: np.ndarray) -> np.ndarray:
    """A state in RGB: Atari's newest frame, or a colour for each MinAtar channel."""
    if state.ndim == 1:  # Classic control: a stripe per number, blue below 0 and red above.
        return colormaps["RdBu_r"](np.tile((1 + np.tanh(state)) / 2, (len(state), 1)))
    if state.dtype == np.uint8:
        return np.repeat(state[..., -1:], 3, axis=-1)
    palette = np.vstack([np.zeros(3), colormaps["tab10"](np.arange(10))[:, :3]])
    top = (state * np.arange(1, state.shape[-1] + 1)).max(axis=-1)
    return (palette[top] * 255).astype(np.uint8)


def _bands(ax: Axes, rows: pd.DataFrame, x: str, y: str, methods: Sequence[str]) -> None:
    """Each method's mean over seeds, in a band from its lowest seed to its highest."""
    colour = colours(methods)
    for method, mine in rows.groupby("method", sort=False):
        line = mine.groupby(x)[y].agg(["mean", "min", "max"])
        shade = colour[str(method)]
        ax.plot(
            line.index,
            line["mean"],
            color=shade,
            label=plain(str(method)),
            marker="o",
            markersize=2.5,
        )
        ax.fill_between(line.index, line["min"], line["max"], color=shade, alpha=0.15, linewidth=0)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.spines[["top", "right"]].set_visible(False)


def _levels(ax: Axes, scores: pd.DataFrame, task: str) -> None:
    for stage, style in ("teacher", "--"), ("random", ":"):
        rows = scores[(scores["stage"] == stage) & (scores["eval_task"] == task)]
        level = rows.groupby(["method", "seed"])["mean_return"].last().mean()
        ax.axhline(level, color="black", linestyle=style, linewidth=1, label=stage)


def game_title(task: str) -> str:
    name = task.partition("/")[2]
    return name.replace("_", " ").title() if name.islower() else name


def plain(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")
