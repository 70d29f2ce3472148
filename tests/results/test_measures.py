"""Each measure against a small matrix that was worked by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grim_jax import statistics
from grim_jax.analysis.plasticity import dormant_share, feature_rank
from grim_jax.reporting.latex import text
from grim_jax.results import tables
from grim_jax.storage.folder import Finished
from grim_jax.storage.records import TD_LOSS, Reading, Record, Score

GAMES = ["atari/boxing", "atari/freeway", "atari/enduro"]
MATRIX = [[8, 2, 9], [9, 10, 1], [5, 7, 6]]
"""A row after each game. Random play scores 0, and each teacher 10."""


def worked(matrices=(MATRIX,), games=GAMES):
    def stage(seed, kind, task, scores, curve=()):
        rows = [Score(step, game, value, 0, 30, 0) for step, game, value in scores]
        return Finished("m", seed, kind, task, "", Record(scores=rows, training=curve))

    def returns(*points):
        return [Reading(step, "return", value) for step, value in points]

    stages = []
    for seed, matrix in enumerate(matrices):
        for i, task in enumerate(games):
            scores = [(0, game, x) for game, x in zip(games, matrix[i - 1], strict=True) if i]
            scores += [(200, game, x) for game, x in zip(games, matrix[i], strict=True)]
            curve = [*returns((25, 4), (200, 8)), Reading(200, TD_LOSS, 1)]
            stages += [
                stage(seed, "random", task, [(0, task, 0)]),
                stage(seed, "teacher", task, [(100, task, 10)], returns((50, 2), (100, 6 + 2 * i))),
                stage(seed, "ltm", task, scores, curve),
            ]
    summary = tables.summary(stages, games)
    return tables.Tables(tables.scores(stages), summary, tables.training(stages))


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("retained", [0.5, 0.7, 0.6]),
        ("forgetting", [0.3, 0.3]),
        ("peak_forgetting", [0.4, 0.3]),
        ("backward_transfer", [-0.3, -0.3]),
        ("zero_shot_transfer", [0.2, 0.1]),
        # Over the teacher's 100 steps our area is 0.7, and theirs are 0.5 and 0.6.
        ("auc_transfer", [0.2 / 0.5, 0.1 / 0.4]),
        ("human_normalised", [4.9 / 12, 7 / 29.6, 6 / 860.5]),
    ],
)
def test_a_measure(measure, expected):
    assert statistics.by_seed(worked(), "m", measure).loc[0].tolist() == pytest.approx(expected)
    rows = statistics.measures(worked()).query("measure == @measure")
    assert rows["mean"].tolist() == pytest.approx([np.mean(expected), *expected])


def test_a_score_from_before_a_game_was_learnt_is_no_peak():
    lucky = [[8, 20, 9], *MATRIX[1:]]
    assert statistics.by_seed(worked([lucky]), "m", "peak_forgetting").iloc[0, 1] == pytest.approx(
        0.3
    )


def test_other_games_have_no_human_score():
    found = statistics.measures(worked(games=["minatar/breakout", "minatar/b", "minatar/c"]))
    assert "human_normalised" not in set(found["measure"])


def test_the_interval_over_orders_is_as_wide_as_the_orders_differ():
    orders = [worked([np.full((3, 3), score)] * 3) for score in (2, 5, 8)]
    row = statistics.over_orders(orders).set_index("measure").loc["retention"]
    # Nine independent runs would give about 0.33 to 0.67. Three orders can all be the worst.
    assert row[["mean", "low", "high"]].tolist() == pytest.approx([0.5, 0.2, 0.8])
    assert (row["orders"], row["seeds"]) == (3, 3)
    assert pd.isna(statistics.over_orders(orders[:1])["low"]).all()


def test_dormant_units():
    dense = np.array([[4, 0, 0.05, -4], [4, 0, 0.05, 4]])  # The mean size is 2.0125.
    image = np.ones((2, 3, 3, 2)) * np.array([1, 0.02]).reshape(1, 1, 1, 2)
    assert dormant_share([dense]) == 2 / 4
    assert dormant_share([dense, image]) == pytest.approx(2 / 6)


def test_feature_rank():
    assert feature_rank(np.diag([60, 30, 9.5, 0.5])) == 3
    assert feature_rank(np.diag([60, 30, 8, 2])) == 4
    assert (feature_rank(np.ones((5, 2, 2))), feature_rank(np.zeros((5, 4)))) == (1, 0)


def test_latex_prints_a_name_as_it_is():
    assert text(r"a_b & 5% \input{x}--y") == r"a\_b \& 5\% \textbackslash{}input\{x\}-{}-y"


@given(st.text("\\&%$#_{}~^<>|-a \n", min_size=1))
def test_no_name_leaves_a_special_character_bare(name):
    ours = r"\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\\[&%$#_{}]|-\{\}"
    assert set(re.sub(ours, "", text(name))) <= set("a -")
