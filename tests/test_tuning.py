"""The search that the experiments tune every method with."""

import math

import pandas as pd
import pytest

from experiments.tuning import climb, remembered
from grim_jax.errors import RunError


def test_a_climb_passes_its_first_neighbours_and_tries_no_point_twice():
    tried = []

    def score(point):
        tried.append(tuple(point.values()))
        return -abs(math.log10(point["rate"]) + 5) - abs(math.log2(point["weight"]) - 3)

    assert climb(score, {"rate": (1e-2, 10), "weight": (1, 2)}) == {"rate": 1e-5, "weight": 8}
    assert {(1e-6, 1), (1e-5, 16)} < set(tried)
    assert len(tried) == len(set(tried))


def test_a_climb_steps_back_from_a_trial_that_diverges_and_from_no_other_failure():
    def score(message):
        def trial(point):
            if point["rate"] > 10:
                raise RunError(message)
            return point["rate"]

        return trial

    assert climb(score("the loss is NaN or infinite"), {"rate": (1, 10)}) == {"rate": 10}
    with pytest.raises(RunError, match="disk"):
        climb(score("the disk is full"), {"rate": (1, 10)})


def test_a_trial_in_the_ledger_does_not_run_again(tmp_path):
    ledger = tmp_path / "tuning.csv"
    remembered(ledger, "a", lambda: pd.DataFrame({"score": [1.0, 2.0]}))
    second = remembered(ledger, "b", lambda: pd.DataFrame({"score": [3.0], "width": [4]}))
    first = remembered(ledger, "a", lambda: pytest.fail("it ran again"))
    assert first["score"].tolist() == [1, 2]
    assert second[["trial", "score", "width"]].to_numpy().tolist() == [["b", 3, 4]]


def test_a_trial_that_another_process_added_meanwhile_stands_once(tmp_path):
    def slow():
        remembered(tmp_path / "a.csv", "same", lambda: pd.DataFrame({"score": [1.0]}))
        remembered(tmp_path / "a.csv", "other", lambda: pd.DataFrame({"score": [2.0]}))
        return pd.DataFrame({"score": [1.0]})

    assert len(remembered(tmp_path / "a.csv", "same", slow)) == 1
    assert sorted(pd.read_csv(tmp_path / "a.csv")["trial"]) == ["other", "same"]
