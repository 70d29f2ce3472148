"""Games on the host step beside a DQN's updates, and stand still once they are scored."""

import threading

import numpy as np
import pytest

from grim_jax.agents.config import EvalConfig, TeacherConfig
from grim_jax.agents.dqn import DQN
from grim_jax.engine.driver import stage_keys
from grim_jax.engine.scoring import play_episodes
from grim_jax.engine.training import of_seed
from grim_jax.envs import host
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.families import make_env
from tests.toys import TINY, TWO_STATES, drive


class Alternating:
    """Its two states take turns, and the action with the state's number pays 1."""

    def __init__(self, seeds, threads, once):
        self.state, self.threads = seeds % 2, set()

    def reset(self):
        return self.output(np.zeros(len(self.state)))

    def step(self, actions):
        self.threads.add(threading.current_thread().name)
        paid, self.state = actions == self.state, 1 - self.state
        return self.output(paid)

    def output(self, reward):
        no = np.zeros(len(reward), bool)
        return host.Output(np.eye(2, dtype=bool)[self.state], reward, no, no, no)


CONFIG = TeacherConfig(
    steps=6000, envs=8, replay_size=100, learning_starts=0, target_period=100, optimiser="adam",
    learning_rate=1e-2, schedule="linear", discount=0.5, final_epsilon=1.0, network=TINY,
)  # fmt: skip


def test_a_dqn_whose_games_step_on_another_thread_reaches_the_known_q_values():
    with host.closing_pools():
        state = of_seed(
            drive(DQN(CONFIG, host.HostEnv(Alternating, TWO_STATES, ()), TINY), [0, 1]).finish(), 1
        )
        threads = host._pools[int(state.actor.env_state.pool[0])].threads
    np.testing.assert_allclose(
        state.learner.policy(np.eye(2, dtype=bool)), [[2, 1], [1, 2]], atol=0.02
    )
    assert threads and all(name.startswith("ThreadPoolExecutor") for name in threads)


def test_an_error_on_that_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(Alternating, "step", lambda self, actions: 1 / 0)
    with host.closing_pools(), pytest.raises(ZeroDivisionError):
        drive(DQN(CONFIG, host.HostEnv(Alternating, TWO_STATES, ()), TINY), [0, 1]).finish()
    assert not host._begun


def test_leaving_finished_games_changes_no_score(monkeypatch):
    env, rules = make_env("atari/breakout", EnvConfig(fire_after_life_loss=True)), EvalConfig(6)
    returns, capped = play_episodes(rules, env, stage_keys([0], "e"), None)
    monkeypatch.setattr(host.HostEnv, "for_one_episode", lambda self: self)
    np.testing.assert_array_equal(returns, play_episodes(rules, env, stage_keys([0], "e"), None)[0])
    assert len(np.unique(returns)) > 1 and not capped.any()


def test_a_finished_game_stands_still():
    pool = make_env("atari/boxing", EnvConfig(time_limit=3)).opener(np.arange(2), 1, True)
    pool.reset()
    frames = [pool.step(np.array([2, 3])).frame for _ in range(5)]
    assert not np.array_equal(*frames[1:3]) and np.array_equal(frames[2], frames[4])
