"""What released formats wrote must open for ever. Never edit `fixtures/`: add the next format."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import grim_jax
from grim_jax.cli import main
from tests.toys import A, same_bits, stored

FIXTURES = Path(__file__).parent / "fixtures"
STATES = np.arange(2000).reshape(2, 10, 10, 10) % 7 == 0


def test_a_policy_of_format_1_gives_the_q_values_that_it_gave():
    expected = json.loads((FIXTURES / "policy-1-q-values.json").read_text())
    policy = grim_jax.load_policy(FIXTURES / "policy-1.npz")
    np.testing.assert_allclose(policy(STATES), expected, atol=1e-4)


def test_a_run_of_format_1_opens_whole():
    run = grim_jax.load(FIXTURES / "run-1")
    pd.testing.assert_frame_equal(run.scores, pd.read_csv(run.path / "scores.csv"))
    pd.testing.assert_frame_equal(run.summary, pd.read_csv(run.path / "summary.csv"))
    assert same_bits(run.policy("grim", 0), grim_jax.load_policy(FIXTURES / "policy-1.npz"))
    assert run.teacher(A, 0)(STATES).shape == run.policy("grim", 0, after=A)(STATES).shape == (2, 6)
    assert run.generator("grim", 0).sample(jax.random.key(0), 3).shape == (3, 10, 10, 10)


def test_repeating_a_run_of_format_1_trains_nothing(tmp_path, no_page):
    out = shutil.copytree(FIXTURES / "run-1", tmp_path / "run")
    before = stored(out)
    assert main(["run", str(out / "config.toml"), "--out", str(out)]) == 0
    assert stored(out) == before and len(before) == 7
