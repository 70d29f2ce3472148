from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.dqn import DQN
from grim_jax.agents.learner import descend, start_learner, updates_due
from grim_jax.agents.pqn import PQN
from grim_jax.engine.training import of_seed
from grim_jax.envs.compiled import CompiledEnv
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.families import make_env
from grim_jax.networks.trainee import Trainee
from grim_jax.policy import Policy
from tests.toys import TINY, TWO_STATES, StayOrLeave, drive, same_bits

ENV = CompiledEnv(StayOrLeave(), time_limit=3)
CONFIG = TeacherConfig(
    steps=12_000, envs=8, rollout=4, replay_size=500, learning_starts=50, target_period=200,
    optimiser="adam", learning_rate=1e-2, schedule="linear", discount=0.5, final_epsilon=1.0,
    trace=0.0, network=TINY,
)  # fmt: skip


def q_values(stage):
    return of_seed(drive(stage).finish().learner.policy, 0)(np.eye(2, dtype=bool))


@pytest.mark.parametrize("teacher", [DQN, PQN])
def test_teachers_reach_the_known_q_values(teacher):
    # Taking the time limit for an ending would lower the 2. Bootstrapping through the true
    # ending would add 1 to the second row. Learning from resets would blur all four.
    np.testing.assert_allclose(
        q_values(teacher(CONFIG, ENV, TINY)), [[2, 0.5], [1, 0.5]], atol=0.02
    )


def test_pqns_trace_reaches_the_greedy_value():
    config = replace(CONFIG, trace=0.65, final_epsilon=0.0, epsilon_steps=6000)
    assert q_values(PQN(config, ENV, TINY))[0, 0] == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("teacher", [DQN, PQN])
def test_a_seed_in_a_batch_equals_that_seed_alone(teacher):
    batch, alone = drive(teacher(CONFIG, ENV, TINY), [3, 7]), drive(teacher(CONFIG, ENV, TINY), [7])
    batch.advance(20), alone.advance(20)
    chex.assert_trees_all_close(of_seed(batch.state, 1), of_seed(alone.state, 0), atol=1e-4)
    assert not same_bits(of_seed(batch.state.learner, 0), of_seed(batch.state.learner, 1))


def test_a_teacher_learns_the_same_without_minatars_padding():
    config, padded = replace(CONFIG, steps=96), make_env("minatar/breakout", EnvConfig())
    trainee = Trainee(TINY, padded.spec)
    wide, narrow = (
        of_seed(drive(PQN(config, env, trainee)).finish().learner.policy, 0)
        for env in (padded, padded.unpadded())
    )
    states = np.random.default_rng(0).random((5, *narrow.spec.shape)) < 0.3
    assert states.shape[-1] == 4
    folded = Policy(trainee.folded(narrow.params, narrow.spec), TINY, padded.spec)
    np.testing.assert_allclose(narrow(states), wide(states), atol=1e-4)
    np.testing.assert_allclose(folded(states), wide(states), atol=1e-4)


def test_periods_that_do_not_divide_skip_nothing():
    config = replace(CONFIG, steps=10_007, envs=32, target_period=501, learning_starts=0)
    driver, copies, updates = drive(DQN(config, ENV, TINY)), [], 0
    for iteration in range(1, driver.length + 1):
        target = of_seed(driver.state.target, 0)
        updates += driver.advance(iteration)["loss"][1, 0]
        if not same_bits(target, of_seed(driver.state.target, 0)):
            copies.append(iteration)
    assert driver.length * 32 == 10_016
    assert updates == driver.state.learner.optimiser_state.count[0] == 10_016 // 4
    assert copies == [int(np.ceil(501 * k / 32)) for k in range(1, 20)]


def test_nothing_moves_before_learning_starts():
    driver = drive(DQN(CONFIG, ENV, TINY))
    before = of_seed(driver.state.learner, 0)
    driver.advance(6)
    assert same_bits(before, of_seed(driver.state.learner, 0))
    driver.advance(7)
    assert not same_bits(before, of_seed(driver.state.learner, 0))


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 200))
def test_every_update_is_due_exactly_once(envs, period, after):
    config = TeacherConfig(envs=envs, update_period=period)
    firsts, lasts = np.array(updates_due(config, jnp.arange(50), after))
    due = [u for first, last in zip(firsts, lasts, strict=True) for u in range(first, last)]
    assert due == [
        step // period - 1 for step in range(after + 1, 50 * envs + 1) if not step % period
    ]


def test_rmsprop_by_hand():
    config = TeacherConfig()
    learner = start_learner(config, Policy({"w": jnp.zeros(())}, TINY, TWO_STATES))
    learner, _ = descend(config, learner, lambda p: 50 * p["w"], jnp.int32(0))
    # The gradient is clipped to 10, and the mean square starts at 1.
    expected = -2.5e-4 * 10 / np.sqrt(0.99 + 0.01 * 100 + 1e-6)
    assert jax.tree.leaves(learner.policy) == [pytest.approx(expected, rel=1e-5)]
