import logging
import os
import signal
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax.engine.training import Monitoring, highest_return, lowest_loss, train
from grim_jax.errors import Diverged
from grim_jax.stage import Mean
from grim_jax.storage.records import Score
from tests.toys import drive


@dataclass(frozen=True)
class Scripted:
    """Its one weight counts iterations. Its input lists each one's metric, or NaN for none."""

    steps: int
    stride: int = 10

    def init(self, key, script):
        return jnp.zeros(())

    def step(self, count, script, key, iteration):
        known = ~jnp.isnan(script[iteration])
        metric = Mean.of(jnp.where(known, script[iteration], 0), known)
        return count + 1, {"return": metric, "loss": metric._replace(weight=jnp.ones(()))}


def run(scripts, window, merit=highest_return, period=0):
    def score(weights, step):
        return [[Score(step, "toy", float(w), 0, 1, 0)] for w in weights]

    driver = drive(Scripted(10 * len(scripts[0])), range(len(scripts)), np.float32(scripts))
    return train(driver, Monitoring(lambda count: count, merit, window, score, period))


def test_each_seed_keeps_its_own_best_window_among_negative_rewards():
    results = run([[-9, -9, -1, -3, -5, -5], [-1, -1, -9, -9, -5, -5]], window=20)
    assert [(r.weights, r.record.kept_step) for r in results] == [(4, 40), (2, 20)]
    assert [r.record.scores[-1].mean_return for r in results] == [4, 2]  # The kept weights.


def test_the_lowest_loss_wins():
    assert run([[3, 3, 1, 2, 2, 2]], window=20, merit=lowest_loss)[0].weights == 4


@pytest.mark.parametrize("script", [[-5] * 6, [np.nan] * 6])
@pytest.mark.parametrize("window", [20, 1000])
def test_a_short_flat_or_scoreless_stage_keeps_trained_weights(script, window):
    assert run([script], window)[0].weights == 6


def test_a_window_without_a_finished_game_ranks_below_negative_ones():
    assert run([[-7, -7, np.nan, np.nan, np.nan, np.nan]], window=20)[0].weights == 2


def test_a_lucky_remainder_is_no_window_of_its_own():
    assert run([[5, 5, 0, 0, 9]], window=20)[0].weights == 2


def test_rounded_periods_are_recorded_and_do_not_drift():
    record = run([[0] * 10], window=1000, period=25)[0].record
    assert [score.step for score in record.scores] == [30, 50, 80, 100]


def test_a_seed_that_diverges_is_named():
    with pytest.raises(Diverged) as caught:
        run([[0] * 6, [0, 0, np.inf, 0, 0, 0]], window=20)
    assert (caught.value.row, caught.value.step) == (1, 30)


def test_a_short_chunk_or_a_second_driver_compiles_nothing(caplog):
    script = np.zeros((1, 701), np.float32)
    drive(Scripted(7010), inputs=script).advance(7)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        assert drive(Scripted(7010), inputs=script).finish() == 701
        compiled = caplog.text
        drive(Scripted(7020), inputs=script)
    assert "_chunk" not in compiled and "_init" not in compiled
    assert "_init" in caplog.text  # The log does show a compilation when there is one.


def test_ctrl_c_inside_a_callback_waits_for_the_chunk(request):
    class Interrupted(Scripted):
        def step(self, count, script, key, iteration):
            jax.debug.callback(lambda: os.kill(os.getpid(), signal.SIGINT))
            return count + 1, {}

    # A process started in the background would ignore the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    driver = drive(Interrupted(5000))
    with pytest.raises(KeyboardInterrupt):
        driver.finish()
    assert driver.iteration == driver.state[0] == driver.chunk == 5
