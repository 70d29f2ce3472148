import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grim_jax
from grim_jax import figures, statistics
from grim_jax.figures.style import SHARED
from grim_jax.reporting import overviews, page
from grim_jax.results import tables
from grim_jax.storage.folder import Finished
from grim_jax.storage.records import Record, Score


def summary(**retained):
    """Of games a, b and a last one, c. Nothing is forgotten."""
    rows = [
        [method, seed, task, value, 0]
        for method, seeds in retained.items()
        for seed, values in enumerate(seeds)
        for task, value in zip("abc", [*values, 1], strict=True)
    ]
    columns = ["method", "seed", "task", "retained", "forgetting"]
    return grim_jax.Tables(summary=pd.DataFrame(rows, columns=columns))


def by_hand(kept_step=100):
    """`eager` learns the last game far better than `none`, and forgets the first a little more."""
    stages = []
    for method, first, last in ("none", 6, 2), ("eager", 5, 10):
        for seed in range(5):
            rows = {
                ("random", "g/a"): [(0, "g/a", 0)],
                ("teacher", "g/a"): [(100, "g/a", 10)],
                ("ltm", "g/a"): [(0, "g/a", 0), (100, "g/a", 9)],
                ("random", "g/b"): [(0, "g/b", 0)],
                ("teacher", "g/b"): [(100, "g/b", 10)],
                ("ltm", "g/b"): [
                    (0, "g/a", 9),
                    (50, "g/a", 7),
                    (100, "g/a", first + seed / 10),
                    (100, "g/b", last),
                ],
            }
            for (kind, task), scores in rows.items():
                record = Record(100, kept_step, [Score(*row, 0.1, 30, 0) for row in scores])
                stages.append(Finished(method, seed, kind, task, "", record))
    found = tables.scores(stages), tables.summary(stages, ["g/a", "g/b"])
    return grim_jax.Tables(*found, stages=tables.stage_facts(stages))


def drawn(ax):
    """The place of each mean's mark, from the top down."""
    return [line.get_xdata()[0] for line in ax.lines if line.get_color() == "black"]


def test_better_learning_cannot_hide_worse_retention_anywhere():
    run = by_hand()
    assert run.summary.groupby("method")["retained"].mean().idxmax() == "eager"  # The trap.
    means = statistics.aggregates(run).set_index(["measure", "method"])["mean"]
    assert means["retention"].tolist() == pytest.approx([0.62, 0.52])
    assert means["learning"].tolist() == pytest.approx([0.2, 1])
    gaps = statistics.paired_differences(run)
    assert gaps["task"].tolist() == ["all", "g/a", "all", "g/b"] and set(gaps["seeds"]) == {5}
    assert gaps["mean"].tolist() == pytest.approx([-0.1, -0.1, 0.8, 0.8])
    parts = list(page.comparisons(run, None))
    shown = {part[0]: part[2].axes for part in parts if not isinstance(part, str)}
    assert drawn(shown["aggregates"][0]) == pytest.approx([0.62, 0.52])
    assert drawn(shown["aggregates"][1]) == pytest.approx([0.2, 1])
    assert [drawn(ax)[0] for ax in shown["differences"]] == pytest.approx([-0.1, 0.8])
    html = "".join(part for part in parts if isinstance(part, str))
    assert html.index("<td>0.62 [") < html.index("<td>0.52 [") and "-0.10 [-0.10, -0.10]" in html
    assert overviews.differences(gaps)["difference"][2] == "+0.80 [+0.80, +0.80]"
    matrix = statistics.retention_matrix(run).query("after == 'g/b'")
    assert matrix["retained"].tolist() == pytest.approx([0.62, 0.2, 0.52, 1])


def test_a_curve_ends_at_what_was_measured_and_marks_the_kept_step():
    _, ax = plt.subplots()
    assert figures.curves(by_hand(kept_step=50), ax, palette={"eager": "red"}) is ax.figure
    line, kept = (each for each in ax.lines if each.get_color() == "red")
    assert list(line.get_xdata()) == [100, 150] and list(line.get_ydata()) == [9, 7]
    assert (kept.get_marker(), *kept.get_xydata()[0]) == ("D", 150, pytest.approx(5.2))
    assert ax.lines[0].get_label() == SHARED and ax.get_xlabel() == "LTM steps"


def test_a_sweep_is_compared_on_common_seeds():
    run = summary(old=[[0.5, 0.5], [0.5, 0.5], [5, 5]], new=[[0.6, 0.6], [0.6, 0.6]])
    points = {"old": ("grim", {"ltm.alpha": 0.1}), "new": ("grim", {"ltm.alpha": 0.2})}
    run = grim_jax.Tables(summary=run.summary, sweeps=[points])
    table = statistics.sweep(run)
    assert table["seeds"].tolist() == [2, 2] and table["retention"].tolist() == [0.5, 0.6]
    assert figures.sweep(run).axes[0].lines[0].get_xydata().tolist() == [[0.1, 0.5], [0.2, 0.6]]


def test_a_weak_teacher_changes_no_games_weight():
    run = summary(a=[[0, 1], [np.nan, 1], [np.nan, 1]])
    assert statistics.aggregates(run)["mean"][0] == 0.5


def test_an_interval_for_a_mean_is_close_to_the_normal_one():
    values = np.random.default_rng(0).normal(size=200)
    reach = 1.96 * values.std() / 200**0.5
    expected = values.mean() - reach, values.mean() + reach
    assert statistics.interval(values, np.mean) == pytest.approx(expected, abs=0.1 * reach)


def test_fewer_than_five_seeds_get_no_interval():
    table = statistics.aggregates(summary(few=[[0, 1]] * 4, many=np.eye(5, 2)))[:2]
    assert table["low"].isna().tolist() == [True, False] and table["seeds"].tolist() == [4, 5]


@given(st.lists(st.floats(-2, 2), min_size=10, max_size=10), st.floats(-1, 1))
def test_pairing_cancels_what_the_seeds_share(luck, gain):
    base = np.reshape(luck, (5, 2))
    run = summary(a=base, b=base + gain)
    row = statistics.paired_differences(run, measures=("retention",)).iloc[0]
    assert (row["method"], row["baseline"]) == ("b", "a")
    assert row[["low", "mean", "high"]].tolist() == pytest.approx([gain] * 3, abs=1e-9)


def test_pairs_use_only_the_seeds_and_games_that_both_have():
    run = summary(a=[[0, np.nan], [1, 1], [9, 9]], b=[[1, 5], [3, 5]])
    table = statistics.paired_differences(run, "a", ("retention",))
    assert table[["task", "mean", "seeds"]].values.tolist() == [
        ["all", 2.75, 2],
        ["a", 1.5, 2],
        ["b", 4, 1],
    ]
