import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax import Context
from grim_jax.generators.config import TilesConfig
from grim_jax.generators.frames import Frames, Shelf
from grim_jax.spec import Spec

KEY = jax.random.key(0)
SPEC = Spec("atari", (12, 12, 2), "uint8", actions=2, high=255.0)
FRAMES = Frames(TilesConfig(size=3, codes=16, choices=8, width=32, places=8), states=256)


def falling_ball(background):
    """Twelve states, in each of which the ball falls by one row between the two frames."""
    states, rows = np.full((12, *SPEC.shape), background, np.uint8), np.arange(12)
    states[rows, rows, 1, 0] = states[rows, (rows + 1) % 12, 1, 1] = 240
    return states


GAMES = np.stack([falling_ball(90), falling_ball(20)])


@pytest.fixture(scope="module")
def shelf():
    def ltm(x):
        return jnp.stack([x[:, :, 1].sum((1, 2)), jnp.zeros(len(x))], axis=1)

    def train(states):
        def sample(key, n):
            return jax.random.choice(key, states, (n,))

        def step(carry, key):
            return FRAMES.step(*carry, key, context)[:2], None

        context = Context(spec=SPEC, sample=sample, ltm=ltm, steps=300)
        keys = jax.random.split(KEY, context.steps)
        return jax.lax.scan(step, FRAMES.init(KEY, context), keys)[0][0]

    return jax.jit(lambda games: jax.lax.map(train, games))(GAMES)


def test_a_game_that_fits_the_codebook_is_reconstructed_exactly(shelf):
    first = jax.tree.map(lambda x: x[0], shelf)
    np.testing.assert_array_equal(FRAMES.reconstruct(first, GAMES[0], SPEC), GAMES[0])


def test_games_take_turns_and_each_shows_one_ball_that_moves_as_it_should(shelf):
    drawn = np.asarray(jax.jit(lambda p: Shelf(FRAMES).sample(p, KEY, 999, SPEC))(shelf))
    assert drawn.shape == (999, *SPEC.shape) and drawn.dtype == np.uint8
    for i, states in enumerate(GAMES):
        shares = (drawn[i::2, None] == states[None]).all(axis=(2, 3, 4)).mean(axis=0)
        assert shares.sum() > 0.9 and shares.min() > 0.03
