"""Faster ways to draw random numbers give the same ones."""

from unittest.mock import Mock

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.random import threefry_2x32

from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.dqn import DQN
from grim_jax.engine import driver
from grim_jax.engine.threefry import threefry
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.families import make_env
from grim_jax.jaxprs import SMALL, split_step
from tests.toys import TINY, drive, same_bits


@pytest.mark.parametrize(
    ("words", "expected"),
    [  # The known answers of Random123, for a key and a count.
        ((0, 0, 0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF,) * 4, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_its_authors_answers(words, expected):
    words = np.array(words, np.uint32)
    assert tuple(map(int, threefry(*words))) == expected
    assert tuple(map(int, threefry_2x32(words[:2], words[2:]))) == expected


def test_a_key_draws_what_jax_documents():
    assert jax.random.normal(jax.random.key(42)) == pytest.approx(-0.028304616)


def step(carry, key):
    small, large, late = jax.random.split(key, 3)
    noise = jax.random.normal(large, (SMALL + 1,)).sum()
    chosen = jax.random.randint(late, (), 0, carry["limit"])
    return {"limit": chosen + 2, "sum": carry["sum"] + noise}, jax.random.uniform(small, (3,))


@given(st.integers(0, 2**31 - 1), st.integers(1, 1000))
def test_a_split_step_equals_the_whole(seed, limit):
    carry, key = {"limit": jnp.int32(limit), "sum": jnp.float32(1)}, jax.random.key(seed)
    early, late = split_step(step, carry, key)
    ready = early(key)
    chex.assert_trees_all_close(late(carry, ready), step(carry, key), rtol=1e-5)
    assert all(x.size <= SMALL for x in ready)
    assert str(jax.make_jaxpr(late)(carry, ready)).count("random_bits") == 1  # The large one.


def test_drawing_ahead_changes_no_game_however_the_chunks_fall(monkeypatch):
    config = TeacherConfig(steps=400, envs=6, update_period=4, learning_starts=20, network=TINY)
    stage = DQN(config, make_env("minatar/breakout", EnvConfig(sticky_actions=0.1)), TINY)
    usual = drive(stage, [0, 1]).finish()
    monkeypatch.setattr(driver, "LONG", 1)
    monkeypatch.setattr(driver, "split_step", split := Mock(wraps=split_step))
    body = driver._chunk.__wrapped__  # Under a new name, it is traced again.
    monkeypatch.setattr(driver, "_chunk", driver.program((2,))(lambda *given: body(*given)))
    whole, uneven = drive(stage, [0, 1]), drive(stage, [0, 1])
    whole.chunk, uneven.chunk = 1000, 7
    assert same_bits(whole.finish(), uneven.finish()) and split.called
    assert same_bits(whole.state.replay, usual.replay)
    chex.assert_trees_all_close(whole.state.learner, usual.learner, atol=1e-6)
