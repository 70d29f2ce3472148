"""Play a batch of seeds' policies under the evaluation protocol."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jax import Array

from grim_jax.agents.config import EvalConfig
from grim_jax.agents.evaluation import Evaluation
from grim_jax.config.schema import Config
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.envs.base import Env, Family
from grim_jax.envs.families import family_of
from grim_jax.envs.host import closing_pools
from grim_jax.envs.tasks import game_of
from grim_jax.policy import Policy
from grim_jax.storage.records import Score

Scores = list[list[Score]]
"""A list per seed."""


def score(
    config: Config,
    tasks: Sequence[str],
    seeds: Sequence[int],
    policy: Policy | None,
    step: int,
    family: Family | None = None,
) -> Scores:
    """Play each game, at random if there is no policy. A seed always meets the same episodes."""
    c = config.eval
    scores: Scores = [[] for _ in seeds]
    # The cap on episodes is `eval.max_steps`, never the time limit of training.
    rules = replace(config.env, time_limit=c.max_steps + 100)
    for task in tasks:
        env = (family or family_of(task)).make(game_of(task), rules)
        played = play_episodes(c, env, stage_keys(seeds, f"evaluation {task}"), policy)
        for mine, returns, capped in zip(scores, *played, strict=True):
            mean, std = float(np.mean(returns)), float(np.std(returns))
            mine.append(Score(step, task, mean, std, c.episodes, int(capped.sum())))
    return scores


def play_episodes(
    config: EvalConfig, env: Env, keys: Array, policy: Policy | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's return, and whether the cap ended it. Both are (seeds, episodes)."""
    with closing_pools():
        driver = Driver(Evaluation(config, env.for_one_episode()), keys, policy)
        driver.chunk = 50
        while driver.iteration < driver.length and np.any(driver.state.playing):
            driver.advance(min(driver.iteration + driver.chunk, driver.length))
        returns, playing = driver.layout.gather((driver.state.returns, driver.state.playing))
        return np.array(returns, np.float64), np.array(playing)
