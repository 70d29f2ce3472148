"""The memories that keep real states."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grim_jax
from grim_jax.memories import stored, streams
from grim_jax.pipeline.footprint import bytes_by_setting
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from grim_jax.policy import blank_policy
from grim_jax.spec import CLASSIC, MINATAR, Spec
from tests.toys import toy_config

PIXELS = Spec("toy", (7, 5), "uint8", actions=2, high=255.0)


def random_states(spec, n, seed):
    values = np.random.default_rng(seed).random((n, *spec.shape))
    return values < 0.05 if spec.dtype == "bool" else (255 * values).astype(spec.dtype)


@given(st.sampled_from([MINATAR, PIXELS, CLASSIC]), st.integers(600, 40_000), st.integers(1, 3))
def test_each_game_keeps_its_first_states_unchanged_within_the_budget(spec, budget, games):
    kept, states = {}, [random_states(spec, 100, game) for game in range(games)]
    for mine in states:
        kept = streams.pack(kept, mine, budget)
    assert sum(stream.nbytes for stream in kept.values()) <= budget
    for mine, stream in zip(states, kept.values(), strict=True):
        back = np.concatenate(list(streams.unpack(stream, spec)))
        np.testing.assert_array_equal(back, mine[: len(back)])
        # It does about as well as plain packing, even on noise.
        packed = (np.packbits(mine[0]) if spec.dtype == "bool" else mine[0]).nbytes
        assert len(back) >= min(100, (budget // games - 30) // (1.1 * packed))


def test_a_pool_is_filled_from_small_pieces(monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 3 * 35)
    games = np.stack([random_states(PIXELS, 20, game) for game in range(2)])
    packed = [streams.pack({}, states, 10_000)["game_0"] for states in games]
    assert max(map(len, streams.unpack(packed[0], PIXELS))) == 3
    places = np.random.default_rng(0).integers([2, 20], size=(4, 25, 2))
    pool = np.zeros((4, 25, *PIXELS.shape), np.uint8)
    stored._fill(pool, places, enumerate(streams.unpack(stream, PIXELS) for stream in packed))
    np.testing.assert_array_equal(pool, games[places[..., 0], places[..., 1]])


def test_games_are_rehearsed_equally_and_padding_never():
    params = {"states": np.array([[1, 0, 0], [2, 2, 2]]), "counts": np.array([1, 3])}
    drawn = stored.AnyGame().sample(jax.device_put(params), jax.random.key(0), 2000, PIXELS)
    assert drawn.min() == 1 and drawn.mean() == pytest.approx(1.5, abs=0.05)


def test_a_budget_below_one_state_is_named():
    [memory] = MethodTable(toy_config(), {}).recipe("real-limited").memories
    with pytest.raises(grim_jax.InputError, match="cannot fit a state"):
        memory.contents(iter([streams.pack({}, random_states(MINATAR, 5, 0), 20)]), 1)


@pytest.mark.parametrize("method", ["real", "real-limited"])
def test_ten_atari_games_need_no_more_memory_than_two(method):
    games = [
        "pong",
        "boxing",
        "krull",
        "breakout",
        "qbert",
        "alien",
        "amidar",
        "assault",
        "asterix",
        "bowling",
    ]
    recipe = MethodTable(grim_jax.preset("paper", tasks=games), {}).recipe(method)
    sizes = [sum(bytes_by_setting(node).values()) for node in plan(recipe) if node.kind == "ltm"]
    assert sizes[1] == sizes[-1] < 16e9


def test_limited_states_get_the_bytes_of_all_the_games_generators():
    config = grim_jax.preset("atari10")
    [limited], [ours] = (
        MethodTable(config, {}).recipe(m).memories for m in ("real-limited", "grim-plus")
    )
    one_game = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(ours.shapes))
    assert limited.budget == 10 * one_game
    # The network and its memory fit in a third of the teachers' bytes.
    sizes = [
        sum(x.size * 4 for x in jax.tree.leaves(blank_policy(section.network, config.spec)))
        for section in (config.ltm, config.teacher)
    ]
    assert sizes[0] + limited.budget < 10 * sizes[1] / 3
