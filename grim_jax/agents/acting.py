"""Epsilon-greedy play in a batch of games, keeping score."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from grim_jax.agents.config import TeacherConfig
from grim_jax.envs.base import Env, TimeStep
from grim_jax.stage import Mean, PyTree


class Actor(NamedTuple):
    """Games in progress."""

    env_state: PyTree
    timestep: TimeStep
    score: Array
    """Each game's unclipped return so far."""

    @property
    def observation(self) -> Array:
        return self.timestep.observation

    @property
    def finished_scores(self) -> Mean:
        """The mean score of the games that the last step ended."""
        return Mean.of((self.score * self.timestep.done).sum(), self.timestep.done.sum())


def start(env: Env, key: Array, n: int) -> Actor:
    return Actor(*env.reset(key, n), score=jnp.zeros(n))


def act(
    env: Env, actor: Actor, q: Array, epsilon: ArrayLike, key: Array, among: tuple[int, ...] = ()
) -> tuple[Actor, Array]:
    """Take one step in each game, given its Q-values. Also returns the actions taken.

    Args:
        among: The actions to explore with. By default, all.
    """
    action, env_key = choose(q, epsilon, key, among)
    return take(env, actor, action, env_key), action


def choose(q: Array, epsilon: ArrayLike, key: Array, among: tuple[int, ...]) -> tuple[Array, Array]:
    """The first half of `act`: the actions, and the key to `take` them with."""
    explore_key, action_key, env_key = jax.random.split(key, 3)
    n, actions = q.shape
    explore = jax.random.uniform(explore_key, (n,)) < epsilon
    drawn = jax.random.randint(action_key, (n,), 0, len(among) or actions)
    return jnp.where(explore, jnp.array(among)[drawn] if among else drawn, q.argmax(-1)), env_key


def take(env: Env, actor: Actor, action: Array, key: Array) -> Actor:
    env_state, timestep = env.step(actor.env_state, key, action)
    return Actor(env_state, timestep, jnp.where(timestep.first, 0, actor.score) + timestep.reward)


def exploration(config: TeacherConfig, steps: Array) -> Array:
    """A teacher's epsilon after `steps` steps."""
    return 1 + (config.final_epsilon - 1) * jnp.minimum(steps / config.epsilon_steps, 1)


class Outcome(NamedTuple):
    """An action and what came of it, as a teacher learns from them."""

    action: Array
    reward: Array
    terminal: Array
    done: Array
    valid: Array
    """False for the step that resets a game, whose action is ignored."""


def outcome(config: TeacherConfig, action: Array, timestep: TimeStep) -> Outcome:
    reward = timestep.reward.clip(-1, 1) if config.clip_rewards else timestep.reward
    return Outcome(action, reward, timestep.terminal, timestep.done, ~timestep.first)
