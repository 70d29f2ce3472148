"""Figures of arrays that only a run folder holds: states, and kernels."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grim_jax.errors import InputError
from grim_jax.execution.kernels import Kernels, read_kernels
from grim_jax.figures.style import chosen_tasks, game_title, panels, plain
from grim_jax.results.run import Run
from grim_jax.results.study import Study, study
from grim_jax.spec import Spec
from grim_jax.storage.folder import Folder
from grim_jax.storage.records import Kind

MAX_ROWS, COLUMNS = 12, 10
MAX_BOUNDARIES = 4
"""With more games, kernels are drawn after the first and the last alone."""


def states(run: Run, ax: Axes | None = None, *, after: str | None = None) -> Figure:
    """Real states of a game, by default the first, above each method's states to rehearse."""
    folder = Folder.open(run.path)
    task = chosen_tasks(folder.tasks, after, ax)[0]
    return draw_states(samples(study([folder]), task), folder.spec, ax)


def kernels(
    run: Run, ax: Axes | None = None, *, method: str | None = None, after: str | None = None
) -> Figure:
    """The cosine kernels of `grim-jax ntk`: a row per method, and a column per game learnt."""
    folder = Folder.open(run.path)
    if (found := read_kernels(folder)) is None:
        raise InputError(f"{run.path} has no kernels: run grim-jax ntk on it")
    names = [folder.method(method)] if method else list(found.matrices)
    shown = {name: found.matrices.get(name, {}) for name in names}
    return draw_kernels(found._replace(matrices=shown), ax, after)


def samples(runs: Study, task: str) -> dict[str, np.ndarray]:
    rows: dict[str, np.ndarray] = {}
    shown = set()
    for stage in runs.finished:
        if (stage.kind, stage.task) == (Kind.GENERATOR, task) and stage.key not in shown:
            store = next(f.store for f in runs.folders if f.store.has(stage.key, stage.seed))
            if len(rows) < MAX_ROWS and (found := store.samples(stage.key, stage.seed)):
                rows.setdefault("the game", found["real"])
                rows[stage.method] = found["generated"]
                shown.add(stage.key)
    return rows


def draw_states(rows: Mapping[str, np.ndarray], spec: Spec, ax: Axes | None = None) -> Figure:
    figure, [panel] = panels(ax, min(len(rows), 1), 1, (7.6, 0.68 * len(rows) - 0.55))
    for i, batch in enumerate(rows.values()):
        for j, state in enumerate(batch[:COLUMNS]):
            extent = (j - 0.47, j + 0.47, i + 0.47, i - 0.47)
            panel.imshow(picture(state, spec), interpolation="nearest", extent=extent)
    panel.set(xlim=(-0.5, COLUMNS - 0.5), ylim=(len(rows) - 0.5, -0.5), xticks=[], frame_on=False)
    panel.set_yticks(range(len(rows)), [plain(label, 20) for label in rows])
    panel.tick_params(length=0)
    return figure


def draw_kernels(found: Kernels, ax: Axes | None = None, after: str | None = None) -> Figure:
    tasks, rows = found.tasks, chosen_tasks(found.tasks, after, ax)
    rows = [rows[0], rows[-1]] if len(rows) > MAX_BOUNDARIES else rows
    wanted = [(method, task) for method in found.matrices for task in rows]
    side = 2.4 + 0.15 * len(tasks)
    figure, axes = panels(ax, len(wanted), len(rows), (side + 0.3, side))
    for panel, (method, task) in zip(axes, wanted, strict=False):
        matrix = found.matrices[method].get(task, np.full((1, 1), np.nan))
        extent = (0, len(tasks), len(tasks), 0)
        image = panel.imshow(matrix, "RdBu_r", vmin=-1, vmax=1, extent=extent, interpolation="none")
        _game_blocks(panel, tasks)
        panel.set_title(f"{plain(method, 30)}\nafter {game_title(task)}", size=10)
    figure.colorbar(image, ax=axes, label="cosine", shrink=min(0.8, 1.5 / len(found.matrices)))
    return figure


def picture(state: np.ndarray, spec: Spec) -> np.ndarray:
    """RGB bytes: a screen's newest frame, a colour for each flag, or a stripe per number."""
    if state.ndim not in (2, 3):
        state = np.tile(state.ravel(), (2, 1))
    state = state.reshape(*state.shape[:2], -1)
    if spec.dtype == "uint8":
        pixels = state if state.shape[-1] == 3 else np.repeat(state[..., -1:], 3, axis=-1)
        return (pixels * (255 / spec.high)).clip(0, 255).round().astype(np.uint8)
    if state.shape[-1] == 1 and spec.dtype == "float32":  # Blue below 0, and red above.
        return colormaps["RdBu_r"]((1 + np.tanh(state[..., 0])) / 2, bytes=True)[..., :3]
    palette = colormaps["tab10"](np.arange(state.shape[-1]) % 10, bytes=True)[:, :3]
    top = ((state > 0.5) * np.arange(1, state.shape[-1] + 1)).max(axis=-1)
    return np.vstack([np.zeros(3, np.uint8), palette])[top]


def _game_blocks(ax: Axes, tasks: Sequence[str]) -> None:
    for edge in range(1, len(tasks)):
        ax.axhline(edge, color="black", linewidth=0.5)
        ax.axvline(edge, color="black", linewidth=0.5)
    names, middles = [game_title(task) for task in tasks], np.arange(len(tasks)) + 0.5
    slant = 0 if len(tasks) < 3 else 90
    ax.set_xticks(middles, names, fontsize=8, rotation=slant)
    ax.set_yticks(middles, names, fontsize=8, rotation=90 - slant, va="center")
