import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grim_jax
from grim_jax.generators.limited import LimitedStates
from grim_jax.spec import CLASSIC, MINATAR, Spec

PIXELS = Spec("toy", (7, 5), "uint8", actions=2, high=255.0)


def random_states(spec, n, seed):
    values = np.random.default_rng(seed).random((n, *spec.shape))
    return values < 0.05 if spec.dtype == "bool" else (255 * values).astype(spec.dtype)


@given(st.sampled_from([MINATAR, PIXELS, CLASSIC]), st.integers(600, 40_000), st.integers(1, 3))
def test_each_game_keeps_its_first_states_unchanged_within_the_budget(spec, budget, games):
    store, streams = LimitedStates(100, budget), {}
    states = [random_states(spec, 100, game) for game in range(games)]
    for mine in states:
        streams = store.pack(streams, mine)
    assert sum(stream.nbytes for stream in streams.values()) <= budget
    kept = store.unpack(streams, spec)
    for mine, back, count in zip(states, kept["states"], kept["counts"], strict=True):
        np.testing.assert_array_equal(back[:count], mine[:count])
        # It does about as well as plain packing, even on noise.
        packed = (np.packbits(mine[0]) if spec.dtype == "bool" else mine[0]).nbytes
        assert count >= min(100, (budget // games - 30) // (1.1 * packed))


def test_games_are_rehearsed_equally_and_padding_never():
    params = {"states": np.array([[1, 0, 0], [2, 2, 2]]), "counts": np.array([1, 3])}
    drawn = LimitedStates(3, 0).sample(jax.device_put(params), jax.random.key(0), 2000, PIXELS)
    assert drawn.min() == 1 and drawn.mean() == pytest.approx(1.5, abs=0.05)


def test_a_budget_below_one_state_is_named():
    store = LimitedStates(5, 20)
    with pytest.raises(grim_jax.InputError, match="cannot fit a state"):
        store.unpack(store.pack({}, random_states(MINATAR, 5, 0)), MINATAR)
