import envpool
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax.agents.replay import Replay
from grim_jax.envs import host
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.emulators import Emulators
from grim_jax.envs.families import make_env
from grim_jax.spec import ATARI

BACKENDS = ["envpool", "ale"]
ACTIONS = np.random.default_rng(0).integers(0, 18, (300, 2), dtype=np.int32)


def play(env, key, actions):
    state, opening = env.reset(key, actions.shape[1])
    _, steps = jax.lax.scan(lambda state, action: env.step(state, key, action), state, actions)
    return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), opening, steps)


def test_replay_stacks_equal_the_raw_emulators_across_endings_and_the_wrap():
    key, limit, length = jax.random.key(0), 21, 60
    env = make_env("atari/boxing", EnvConfig(backend="envpool", time_limit=limit))
    steps = play(env, key, ACTIONS[:length])
    seeds = jax.random.randint(key, (2,), 0, 2**31 - 1).tolist()
    raw = envpool.make_gymnasium(
        "Boxing-v5", num_envs=2, env_seed=seeds, full_action_space=True, max_episode_steps=limit
    )
    stacks = [raw.reset()[0]] + [raw.step(action)[0] for action in ACTIONS[:length]]
    stacks = np.moveaxis(np.array(stacks), 2, -1)
    np.testing.assert_array_equal(steps.observation, stacks)
    assert steps.first.sum() == 6 and not steps.terminal.any()

    @jax.jit
    def write_then_read(replay, now):
        replay = replay.write(now, jax.tree.map(lambda x: x[now], steps), ())
        time, env = replay.draw(key, 40, now, first=1)
        return replay, time, env, [replay.observations_at(time - back, env) for back in (0, 1)]

    opening = jax.tree.map(lambda x: x[0], steps)
    replay = Replay.empty(ATARI, 14, opening, ()).write(0, opening, ())
    for now in range(1, length + 1):
        replay, time, env, (after, before) = write_then_read(replay, now)
        assert (time.min(), time.max()) == (max(now - 6, 1), now)
        np.testing.assert_array_equal(after, stacks[time, env])
        np.testing.assert_array_equal(before, stacks[time - 1, env])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_seed_meets_the_same_games_alone_and_in_a_batch(backend):
    env = make_env("atari/boxing", EnvConfig(backend=backend, sticky_actions=0.25))
    keys = jax.random.split(jax.random.key(0), 2)
    batch = jax.vmap(lambda key: play(env, key, ACTIONS[:30]))(keys).observation
    np.testing.assert_array_equal(batch[1], play(env, keys[1], ACTIONS[:30]).observation)
    assert not np.array_equal(batch[0], batch[1])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("life_loss", [False, True])
def test_a_game_spans_its_five_lives(backend, life_loss):
    env = make_env("atari/breakout", EnvConfig(backend=backend, life_loss=life_loss))
    steps = play(env, jax.random.key(0), jnp.ones((400, 1), jnp.int32))  # Only ever fire.
    end = int(steps.done.argmax())
    assert steps.terminal[end] and steps.terminal[: end + 1].sum() == (5 if life_loss else 1)
    assert np.flatnonzero(steps.first[: end + 2]).tolist() == [0, end + 1]
    restart = steps.observation[end + 1]
    assert restart.any() and (restart == restart[..., :1]).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_rewards_are_raw_and_a_time_limit_is_no_ending(backend):
    env = make_env("atari/space_invaders", EnvConfig(backend=backend, time_limit=150))
    steps = play(env, jax.random.key(0), ACTIONS[:160])
    assert steps.reward.max() >= 5
    assert steps.done.sum() == 2 and not steps.terminal.any()


def test_pools_are_freed():
    before = len(host._pools)
    with host.closing_pools():
        jax.block_until_ready(make_env("atari/pong", EnvConfig()).reset(jax.random.key(0), 1))
        assert len(host._pools) == before + 1
    assert len(host._pools) == before


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("fires", "left"), [(False, 4), (True, 0)])
def test_fire_after_a_lost_life_serves_the_next_ball(backend, fires, left):
    rules = EnvConfig(backend=backend, fire="after-noops", fire_after_life_loss=fires)
    pool = Emulators("breakout", rules)(np.array([0]), 1)
    pool.reset()
    actions = np.array([[1]] * 5 + [[0]] * 200)  # The player serves only the first ball.
    assert min(pool.step(action).lives[0] for action in actions) == left
