import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grim_jax.report import statistics


def summary(**retained):
    rows = [
        [method, seed, task, value]
        for method, seeds in retained.items()
        for seed, values in enumerate(seeds)
        for task, value in zip("ab", values, strict=True)
    ]
    return pd.DataFrame(rows, columns=["method", "seed", "task", "retained"])


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    values = np.array([[100, 1], [2, 3], [4, 7], [9, -100], [np.nan, np.nan]])
    assert statistics.interquartile_mean(values) == (2 + 3 + 4 + 7) / 4


def test_an_interval_for_a_mean_is_close_to_the_normal_one():
    values = np.random.default_rng(0).normal(size=200)
    reach = 1.96 * values.std() / 200**0.5
    expected = values.mean() - reach, values.mean() + reach
    assert statistics.interval(values, np.mean) == pytest.approx(expected, abs=0.1 * reach)


def test_fewer_than_five_seeds_get_no_interval():
    table = statistics.aggregates(summary(few=[[0, 1]] * 4, many=np.eye(5, 2)), "retained")
    assert table["low"].isna().tolist() == [True, False] and table["seeds"].tolist() == [4, 5]


@given(st.lists(st.floats(-2, 2), min_size=10, max_size=10), st.floats(-1, 1))
def test_pairing_cancels_what_the_seeds_share(luck, gain):
    base = np.reshape(luck, (5, 2))
    (row,) = statistics.paired_differences(summary(a=base, b=base + gain)).itertuples()
    assert (row.method, row.minus) == ("b", "a")
    assert [row.low, row.difference, row.high] == pytest.approx([gain] * 3, abs=1e-9)


def test_pairs_use_only_the_seeds_and_games_that_both_have():
    table = summary(a=[[0, np.nan], [1, 1], [9, 9]], b=[[1, 5], [3, 5]])
    assert statistics.paired_differences(table)["by_seed"][0] == [1, 3]
