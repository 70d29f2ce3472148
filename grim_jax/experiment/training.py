"""Run a learning stage in windows: log each, keep the best one's weights, evaluate on the way."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from grim_jax.agents.config import EvalConfig
from grim_jax.agents.evaluation import Evaluation
from grim_jax.envs.base import Env
from grim_jax.envs.emulators import closing_pools
from grim_jax.errors import Diverged
from grim_jax.experiment.driver import Driver, Totals, add_totals
from grim_jax.experiment.store import Reading, Record, Result, Score
from grim_jax.policy import Policy
from grim_jax.stage import Params, iterations

READINGS = 50
"""About how often a stage's training metrics are logged."""

Scores = list[list[Score]]
"""A list per seed."""


class Rules(NamedTuple):
    """How to watch one kind of stage."""

    weights: Callable[[Any], Params]
    """Picks, from the stage's state, the weights to keep."""
    merit: Callable[[Totals], np.ndarray] | None = None
    """Ranks a window, per seed. Without it, the last weights are kept."""
    window: int = 0
    score: Callable[[Params, int], Scores] | None = None
    period: int = 0
    score_at_start: bool = False


def highest_return(window: Totals) -> np.ndarray:
    """A window with no update, or no finished game, ranks lowest."""
    return np.where(window["loss"][1] > 0, _mean(window["return"], -np.inf), -np.inf)


def lowest_loss(window: Totals) -> np.ndarray:
    return -_mean(window["loss"], np.inf)


def train(driver: Driver, rules: Rules) -> list[Result]:
    """Run the stage to its end. Each seed keeps the weights that ended its own best window."""
    length, stride, seeds = driver.length, driver.stage.stride, range(len(driver.keys))
    # A remainder joins the last window: alone, its mean would be the noisiest and often win.
    windows = {*_marks(rules.window, stride, length)[:-1], length}
    evaluations = set(_marks(rules.period, stride, length)) - {length}
    readings = {iterations(length * (i + 1), READINGS) for i in range(READINGS)}
    scores: Scores = [[] for _ in seeds]
    training: list[list[Reading]] = [[] for _ in seeds]
    best = np.full(len(seeds), -np.inf)
    kept: list[Params] = [None for _ in seeds]
    kept_step = [0 for _ in seeds]
    window: Totals = {}
    recent: Totals = {}

    def evaluate(weights: Params, step: int) -> None:
        for mine, new in zip(
            scores, rules.score(weights, step) if rules.score else (), strict=False
        ):
            mine.extend(new)

    if rules.score_at_start:
        evaluate(rules.weights(driver.state), 0)
    for mark in sorted(windows | evaluations | readings):
        totals, step = driver.advance(mark), mark * stride
        weights = rules.weights(driver.state)
        _check_finite([total[0] for total in totals.values()], step)
        add_totals(window, totals)
        add_totals(recent, totals)
        if mark in readings:
            for name, (total, weight) in recent.items():
                for i in np.flatnonzero(weight):
                    training[i].append(Reading(step, name, float(total[i] / weight[i])))
            recent = {}
        if mark in windows:
            _check_finite(jax.tree.leaves(weights), step)
            merit = rules.merit(window) if rules.merit else best
            for i in np.flatnonzero(merit >= best):  # A tie goes to the later window.
                best[i], kept[i], kept_step[i] = merit[i], of_seed(weights, i), step
            window = {}
        if mark in evaluations:
            evaluate(weights, step)
    evaluate(stack(kept), length * stride)
    return [
        Result(Record(length * stride, kept_step[i], scores[i], training[i]), kept[i])
        for i in seeds
    ]


def play_episodes(
    config: EvalConfig, env: Env, keys: Array, policy: Policy | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's return, and whether the cap ended it. Both are (seeds, episodes)."""
    with closing_pools():
        driver = Driver(Evaluation(config, env), keys, policy)
        driver.chunk = 50
        while driver.iteration < driver.length and np.any(driver.state.playing):
            driver.advance(min(driver.iteration + driver.chunk, driver.length))
        return np.array(driver.state.returns, np.float64), np.array(driver.state.playing)


def of_seed(tree: Any, index: Any) -> Any:
    """One seed's part, copied: the next chunk overwrites the batch in place."""
    return jax.tree.map(lambda x: np.array(np.asarray(x)[index]), tree)


def stack(trees: Iterable[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _marks(period: int, stride: int, length: int) -> list[int]:
    """The first iteration at or after each multiple of `period` steps. Rounding never adds up."""
    period = max(period, stride) if period else length * stride + 1
    return [iterations(step, stride) for step in range(period, length * stride + 1, period)]


def _mean(total: np.ndarray, if_empty: float) -> np.ndarray:
    return np.where(total[1] > 0, total[0] / np.maximum(total[1], 1), if_empty)


def _check_finite(arrays: Iterable[Any], step: int) -> None:
    for array in arrays:
        finite = np.isfinite(np.asarray(array)).reshape(len(array), -1).all(axis=1)
        if not finite.all():
            raise Diverged(int(finite.argmin()), step)
