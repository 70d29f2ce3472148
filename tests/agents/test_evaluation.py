import numpy as np

from grim_jax.agents.config import EvalConfig
from grim_jax.engine.driver import stage_keys
from grim_jax.engine.scoring import play_episodes
from grim_jax.envs.compiled import CompiledEnv
from tests.toys import ShortOrLong

ENV = CompiledEnv(ShortOrLong(), time_limit=10_000)


def test_short_episodes_get_no_extra_weight():
    batched, capped = play_episodes(EvalConfig(episodes=400), ENV, stage_keys([0], "e"), None)
    single, _ = play_episodes(EvalConfig(episodes=1), ENV, stage_keys(range(400), "e"), None)
    assert set(batched.ravel()) == set(single.ravel()) == {5, 500} and not capped.any()
    # The true mean is 252.5, and its standard error over 400 episodes is 12.4.
    assert abs(batched.mean() - 252.5) < 40 and abs(single.mean() - 252.5) < 40


def test_capped_episodes_count_and_are_counted():
    keys = stage_keys([0], "e")
    whole, _ = play_episodes(EvalConfig(episodes=400), ENV, keys, None)
    returns, capped = play_episodes(EvalConfig(episodes=400, max_steps=73), ENV, keys, None)
    np.testing.assert_array_equal(returns, np.minimum(whole, 73))
    np.testing.assert_array_equal(capped, whole == 500)
