"""The sums behind the table of the field's baselines."""

from dataclasses import replace

import pandas as pd
import pytest

import grim_jax
from experiments.field import report


@pytest.fixture
def tables():
    rows = [
        ["clear", 0, "a", 3.0, -1.0],
        ["clear", 0, "b", 0.5, 1.5],
        ["clear", 1, "a", 0.25, 0.5],
        ["grim-plus", 1, "a", -0.25, 0.0],
        ["grim-plus", 0, "b", 0.75, 0.0],
        ["grim-plus", 0, "a", 1.0, 0.0],
    ]
    summary = pd.DataFrame(rows, columns=["method", "seed", "task", "retained", "forgetting"])
    return replace(grim_jax.load_tables(report.ORDERS[0]), summary=summary)


def test_a_score_above_its_teachers_is_neither_kept_nor_forgotten(tables):
    clear = report.capped(tables).summary.query("method == 'clear'")
    assert clear["retained"].tolist() == [1, 0.5, 0.25]
    assert clear["forgetting"].tolist() == [0, 0.5, 0.5]


def test_a_gap_is_to_our_score_on_the_same_seed_and_game(tables):
    assert report.minus_ours(tables).summary["retained"].tolist() == [2, -0.25, 0.5, 0, 0, 0]
