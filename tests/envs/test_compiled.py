import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pytest

from grim_jax.envs.compiled import CompiledEnv
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.families import make_env
from tests.toys import StayOrLeave


def play(env, actions):
    def step(state, action):
        return env.step(state, jax.random.key(1), action[None])

    state, _ = env.reset(jax.random.key(0), 1)
    return jax.tree.map(lambda x: x[:, 0], jax.lax.scan(step, state, jnp.array(actions))[1])


def test_endings_time_limits_and_the_step_that_resets():
    steps = play(CompiledEnv(StayOrLeave(), time_limit=3), [1, 0, 1, 0, 0, 1, 0, 0])
    assert steps.reward.tolist() == [0, 1, 0, 1, 1, 0, 0, 1]
    assert steps.terminal.tolist() == [0, 1, 0, 0, 0, 0, 0, 0]
    assert steps.done.tolist() == [0, 1, 0, 0, 0, 1, 0, 0]
    assert steps.first.tolist() == [0, 0, 1, 0, 0, 0, 1, 0]
    # The time limit shows the state reached, which is the one to bootstrap from.
    assert steps.observation[:, 1].tolist() == [1, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("game", ["asterix", "breakout", "freeway", "seaquest", "space_invaders"])
def test_minatar_has_one_shape(game):
    env = make_env(f"minatar/{game}", EnvConfig())
    steps = jax.eval_shape(lambda: play(env, [5]))
    assert (steps.observation.shape, steps.observation.dtype) == ((1, 10, 10, 10), bool)


def test_minatar_is_pgxs_game_with_the_full_action_set():
    ours = play(make_env("minatar/space_invaders", EnvConfig()), [1, 5, 3, 3, 5] * 3)
    rules = pgx.make("minatar-space_invaders")  # Its minimal actions: none, left, right, fire.
    rules.sticky_action_prob = 0.0
    state, step = rules.init(jax.random.key(0)), jax.jit(rules.step)
    for t, action in enumerate([1, 3, 2, 2, 3] * 3):
        state = step(state, jnp.int32(action), jax.random.key(0))
        np.testing.assert_array_equal(ours.observation[t, ..., :6], state.observation)
        assert ours.reward[t] == state.rewards[0]
    assert ours.reward.sum() > 0 and not ours.observation[..., 6:].any()
