"""Run a learning stage in windows: log each, keep the best one's weights, evaluate on the way."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from grim_jax.engine import interrupts
from grim_jax.engine.driver import Driver, Totals, add_totals
from grim_jax.engine.scoring import Scores
from grim_jax.errors import Diverged
from grim_jax.stage import Params, PyTree, iterations
from grim_jax.storage.checkpoints import Checkpoints
from grim_jax.storage.records import Reading, Record, Result, Score

READINGS = 50
"""About how often a stage's training metrics are logged."""


class Monitoring[State](NamedTuple):
    """How to watch one kind of stage."""

    weights: Callable[[State], Params]
    """Picks, from the stage's state, the weights to keep."""
    merit: Callable[[Totals], np.ndarray] | None = None
    """Ranks a window, per seed. Without it, the last weights are kept."""
    window: int = 0
    score: Callable[[Params, int], Scores] | None = None
    period: int = 0
    score_at_start: bool = False


@dataclass
class Progress:
    """All that `train` knows beside arrays of weights. Lists run over seeds."""

    scores: Scores
    training: list[list[Reading]]
    best: list[float]
    kept_step: list[int]
    window: Totals = field(default_factory=dict)
    recent: Totals = field(default_factory=dict)
    iteration: int = 0
    settled: int = -1
    """The last iteration whose logging, window and evaluation are done."""

    def to_json(self) -> dict[str, PyTree]:
        return jax.tree.map(lambda x: x.tolist() if isinstance(x, np.ndarray) else x, asdict(self))

    @classmethod
    def from_json(cls, saved: dict[str, PyTree]) -> "Progress":
        return cls(
            scores=[[Score(*row) for row in rows] for rows in saved["scores"]],
            training=[[Reading(*row) for row in rows] for rows in saved["training"]],
            window={name: np.array(total) for name, total in saved["window"].items()},
            recent={name: np.array(total) for name, total in saved["recent"].items()},
            **{name: saved[name] for name in ("best", "kept_step", "iteration", "settled")},
        )

    def record(self, row: int, steps: int) -> Record:
        return Record(steps, self.kept_step[row], self.scores[row], self.training[row])


def highest_return(window: Totals) -> np.ndarray:
    """A window with no update, or no finished game, ranks lowest."""
    updates = window.get("loss", window["return"])[1]  # A user's teacher need not log a loss.
    return np.where(updates > 0, _mean(window["return"], -np.inf), -np.inf)


def lowest_loss(window: Totals) -> np.ndarray:
    return -_mean(window["loss"], np.inf)


def train[State](
    driver: Driver[State], watch: Monitoring[State], checkpoints: Checkpoints | None = None
) -> list[Result]:
    """Run the stage to its end. Each seed keeps the weights that ended its own best window."""
    length, stride, rows = driver.length, driver.stage.stride, range(driver.layout.seeds)
    # A remainder joins the last window: alone, its mean would be the noisiest and often win.
    windows = {*_marks(watch.window, stride, length)[:-1], length}
    evaluations = {*_marks(watch.period, stride, length), *[0] * watch.score_at_start} - {length}
    readings = {iterations(length * (i + 1), READINGS) for i in range(READINGS)}
    p = Progress([[] for _ in rows], [[] for _ in rows], [-np.inf for _ in rows], [0 for _ in rows])
    first = driver.layout.gather(watch.weights(driver.state))
    kept = [of_seed(first, i) for i in rows]
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((len(rows), *x.shape[1:]), x.dtype), driver.state
    )
    if checkpoints and (saved := checkpoints.restore((shapes, kept))):
        (state, kept), p = saved[0], Progress.from_json(saved[1])
        driver.resume(state, p.iteration)
        del saved, state

    def evaluate(weights: Params, step: int) -> None:
        if watch.score:
            p.scores = [a + b for a, b in zip(p.scores, watch.score(weights, step), strict=True)]

    def settle(mark: int) -> None:
        weights, step = driver.layout.gather(watch.weights(driver.state)), mark * stride
        if mark in evaluations:  # First, as only this can be interrupted.
            evaluate(weights, step)
        if mark in readings:
            for name, (total, weight) in sorted(p.recent.items()):
                for i in np.flatnonzero(weight):
                    p.training[i].append(Reading(step, name, float(total[i] / weight[i])))
            p.recent = {}
        if mark in windows:
            check_finite(jax.tree.leaves(weights), step)
            merit = watch.merit(p.window) if watch.merit else np.zeros(len(rows))
            for i in np.flatnonzero(merit >= p.best):  # A tie goes to the later window.
                p.best[i], kept[i], p.kept_step[i] = float(merit[i]), of_seed(weights, i), step
            p.window = {}
        p.settled = mark

    def save() -> None:
        if checkpoints:
            checkpoints.save(p.iteration, (driver.layout.gather(driver.state), kept), p.to_json())

    with interrupts.held():
        try:
            for mark in sorted(m for m in windows | evaluations | readings if m > p.settled):
                while p.iteration < mark:
                    totals = driver.advance(min(p.iteration + driver.chunk, mark))
                    p.iteration = driver.iteration
                    check_finite([total[0] for total in totals.values()], p.iteration * stride)
                    add_totals(p.window, totals)
                    add_totals(p.recent, totals)
                    if checkpoints and checkpoints.due:
                        save()
                settle(mark)
            evaluate(stack(kept), length * stride)
        except KeyboardInterrupt:
            save()
            raise
    return [Result(p.record(i, length * stride), kept[i]) for i in rows]


def of_seed(tree: PyTree, index: PyTree) -> PyTree:
    """One seed's part, copied: the next chunk overwrites the batch in place."""
    return jax.tree.map(lambda x: np.array(np.asarray(x)[index]), tree)


def stack(trees: Iterable[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _marks(period: int, stride: int, length: int) -> list[int]:
    """The first iteration at or after each multiple of `period` steps. Rounding never adds up."""
    period = max(period, stride) if period else length * stride + 1
    return [iterations(step, stride) for step in range(period, length * stride + 1, period)]


def _mean(total: np.ndarray, if_empty: float) -> np.ndarray:
    return np.where(total[1] > 0, total[0] / np.maximum(total[1], 1), if_empty)


def check_finite(arrays: Iterable[PyTree], step: int) -> None:
    for array in arrays:
        finite = np.isfinite(np.asarray(array)).all(axis=tuple(range(1, np.ndim(array))))
        if not finite.all():
            raise Diverged(int(finite.argmin()), step)
