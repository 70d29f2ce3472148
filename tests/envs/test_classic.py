import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax.envs.classic import PHYSICS, ClassicControl
from grim_jax.envs.tasks import task_name


@pytest.mark.parametrize(("name", "speed"), [("MountainCar-v0", 1), ("Acrobot-v1", 3)])
def test_every_step_equals_gymnasiums(name, speed):
    game, reference = ClassicControl(PHYSICS[name]), gymnasium.make(name).unwrapped
    move, observe = jax.jit(game.move), jax.jit(game.observe)
    rng, endings = np.random.default_rng(0), 0
    reference.reset(seed=0)
    for _ in range(1500):
        state = np.array(reference.state)
        # Pushing along the motion pumps energy in, so walls, wraps and the goal are all met.
        action = rng.integers(3) if rng.uniform() < 0.2 else 2 * int(state[speed] > 0)
        ours, reward, ended = move((jnp.float32(state), 1), None, action)
        seen, *expected, _, _ = reference.step(action)
        np.testing.assert_allclose(observe(ours), np.pad(seen, (0, 6 - len(seen))), 1e-4, 2e-5)
        assert [reward, ended] == expected
        if ended:
            endings += 1
            reference.reset()
    assert endings >= 5


@pytest.mark.parametrize("name", PHYSICS)
def test_starts_span_gymnasiums(name):
    ours = jax.vmap(PHYSICS[name].start)(jax.random.split(jax.random.key(0), 500))
    reference = gymnasium.make(name).unwrapped
    theirs = [(reference.reset(seed=seed), np.array(reference.state))[1] for seed in range(500)]
    for edge in np.min, np.max:
        np.testing.assert_allclose(edge(ours, axis=0), edge(theirs, axis=0), atol=0.005)


def test_sticky_actions_repeat_the_last():
    game, key = ClassicControl(PHYSICS["MountainCar-v0"], sticky_actions=1.0), jax.random.key(0)
    left, right = (game.move(game.start(key), key, jnp.int32(action))[0][0] for action in (0, 2))
    np.testing.assert_array_equal(left, right)


def test_spellings():
    assert task_name("mountain_car") == task_name("GYM/mountaincar-v0") == "gym/MountainCar-v0"
    assert task_name("Acrobot-v1") == "gym/Acrobot-v1"
