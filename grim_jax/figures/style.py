"""What all figures share: panels, colours, labels and legends."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grim_jax.envs.tasks import game_of, named
from grim_jax.errors import InputError, unknown

Palette = Mapping[str, str] | None
SHARED = "shared stage"
_COLOURS = {
    SHARED: "#333333",
    "none": "#c62828",
    "noise": "#cc79a7",
    "real": "#009e73",
    "repr": "#e69f00",
    "grim": "#0072b2",
    "grim-plus": "#6a3d9a",
}
_SPARE = ["#56b4e9", "#999933", "#882255", "#d55e00", "#332288", "#44aa99", "#aa4499", "#663300"]


class PaperFigure(Figure):
    """Its PDFs embed TrueType fonts. Paper checkers reject Matplotlib's usual Type 3."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)


def panels(
    ax: Axes | None, count: int, columns: int, size: tuple[float, float], **sharing: bool
) -> tuple[Figure, list[Axes]]:
    """A new figure of `count` panels, each of `size` inches, or else the caller's one panel."""
    if not count:
        raise InputError("this run has nothing for that figure yet")
    if ax is not None:
        figure: Any = ax.get_figure()
        return figure.figure, [ax]
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = PaperFigure((0.8 + size[0] * columns, 0.7 + size[1] * rows), layout="constrained")
    figure.get_layout_engine().set(h_pad=0.07, w_pad=0.07)
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())
    for spare in axes[count:]:
        spare.remove()
    for each in axes[:count]:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def add_legend(figure: Figure, axes: Sequence[Axes], own: bool) -> None:
    """Outside the panels, so that it covers no data."""
    entries: dict[str, Artist] = {}
    for ax in axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    labels = sorted(entries, key=lambda label: label in ("teacher", "random", "kept weights"))
    handles = [entries[label] for label in labels]
    if not own:
        axes[0].legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    elif labels:
        width, height = figure.get_size_inches()
        columns = max(1, int(width / (0.75 + 0.085 * max(map(len, labels)))))
        figure.set_size_inches(width, height + 0.25 * -(-len(labels) // columns))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def colours(methods: Sequence[str], palette: Palette = None) -> dict[str, str]:
    """A built-in method has the same colour in every figure."""
    others = [method for method in methods if method not in _COLOURS]
    spare = {method: _SPARE[i % len(_SPARE)] for i, method in enumerate(others)}
    return {**_COLOURS, **spare, **(palette or {})}


def chosen_tasks(tasks: Sequence[str], task: str | None, ax: Axes | None) -> list[str]:
    """The games that get a panel."""
    if task is None:
        return list(tasks if ax is None else tasks[:1])
    if found := tasks and named(task, tasks[0].partition("/")[0], map(game_of, tasks)):
        return [str(found)]
    raise unknown("game", task, tasks)


def game_title(task: str) -> str:
    name = (game_of(task) or task).replace("#", " ")
    return name.replace("_", " ").title() if name.islower() else name


def plain(text: object, width: int = 1000) -> str:
    """Text that Matplotlib will not read as mathematics, in lines of at most that width."""
    return "\n".join(textwrap.wrap(str(text), width)).replace("$", r"\$")
