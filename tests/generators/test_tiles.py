import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grim_jax import Context
from grim_jax.generators import codebook
from grim_jax.generators.config import TilesConfig
from grim_jax.generators.tiles import Tiles, some_places
from grim_jax.networks.tiles import TileNetwork, quantile
from grim_jax.spec import Spec

KEY = jax.random.key(0)
fit = jax.jit(codebook.fit, static_argnums=2)


@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 3))
def test_tiles_are_squares_in_reading_order_and_join_again(size, side, channels):
    shape = (size * side, size * side, channels)
    states = np.arange(2 * np.prod(shape)).reshape(2, *shape)
    tiles = codebook.cut(states, size)
    np.testing.assert_array_equal(tiles[1, side - 1], states[1, :size, -size:].ravel())
    np.testing.assert_array_equal(codebook.join(tiles, size, shape), states)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_a_codebook_with_room_is_exact_even_for_a_tile_seen_once(seed, kinds):
    tiles = np.random.default_rng(seed).integers(0, 256, (kinds, 9), np.uint8)
    tiles = tiles[np.minimum(np.arange(500), kinds - 1)]
    book = fit(jax.random.key(seed), tiles, 8)
    np.testing.assert_array_equal(book[codebook.nearest(tiles, book)], tiles)


def test_a_codebook_without_room_takes_the_means_of_clusters():
    tiles = np.array([[10], [12], [14], [200], [204]], np.uint8)
    assert sorted(fit(KEY, tiles, 2).ravel().tolist()) == [12, 202]


def test_a_draw_inverts_the_distribution_across_blocks():
    masses = np.random.default_rng(0).integers(0, 4, 70)
    points = (np.arange(masses.sum()) + 0.5) / masses.sum()
    drawn = jax.jit(quantile)(np.tile(masses, (len(points), 1)).astype("float32"), points)
    np.testing.assert_array_equal(drawn, np.repeat(np.arange(70), masses))


def test_the_network_draws_states_as_often_as_it_predicts_them():
    network, background = TileNetwork(side=2, codes=3, width=8), jnp.array([0, 1, 2, 0])
    every = np.array(list(itertools.product(range(3), repeat=4)))
    at = np.tile(np.arange(4), (len(every), 1))

    @jax.jit
    def both():
        params = network.init(KEY, every, background, at)
        logs = jax.nn.log_softmax(network.apply(params, every, background, at))
        chances = jnp.exp(jnp.take_along_axis(logs, every[..., None], -1).sum(axis=(1, 2)))
        return chances, network.apply(params, KEY, 40_000, background, method="draw")

    chances, drawn = both()
    assert chances.sum() == pytest.approx(1, abs=1e-5)  # So no tile sees itself or a later one.
    shares = (np.asarray(drawn)[:, None] == every[None]).all(axis=-1).mean(axis=0)
    np.testing.assert_allclose(shares, chances, atol=0.006)


def test_the_places_trained_on_stand_for_all_places_equally():
    is_background = np.tile(np.arange(10) % 3 > 0, (20_000, 1))
    at, weights = jax.jit(some_places, static_argnums=2)(KEY, is_background, 3)
    np.testing.assert_allclose(np.bincount(at.ravel(), weights.ravel()) / 20_000, 1, atol=0.06)


def test_it_learns_one_ball_that_a_distant_paddle_follows():
    spec, rows = Spec("atari", (12, 12, 1), "uint8", actions=2, high=255.0), np.arange(12)
    states = np.full((12, *spec.shape), 90, np.uint8)
    states[rows, rows, 1], states[rows, rows, 10] = 240, 150
    context = Context(spec=spec, sample=lambda k, n: jax.random.choice(k, states, (n,)), steps=300)
    tiles = Tiles(TilesConfig(size=3, codes=16, width=32, places=6), states=200)

    @jax.jit
    def dreams():
        def step(carry, key):
            return tiles.step(*carry, key, context)[:2], None

        start = tiles.init(KEY, context)
        (params, _), _ = jax.lax.scan(step, start, jax.random.split(KEY, context.steps))
        return tiles.sample(params, KEY, 1000, spec)

    drawn = np.asarray(dreams())
    shares = (drawn[:, None] == states[None]).all(axis=(2, 3, 4)).mean(axis=0)
    assert drawn.dtype == np.uint8 and shares.sum() > 0.95 and shares.min() > 0.03
