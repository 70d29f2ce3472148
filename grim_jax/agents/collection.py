"""Let a frozen policy play, and keep the states that it meets."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.acting import Actor, act, start
from grim_jax.agents.replay import Replay
from grim_jax.envs.base import Env
from grim_jax.policy import Policy
from grim_jax.stage import Metrics

EPSILON = 0.1
"""The exploration of a DQN teacher while it fills its replay, where the paper takes its states."""


class Collected(NamedTuple):
    """Collected states, as a replay whose extras are the policy's Q-values."""

    actor: Actor
    replay: Replay

    @property
    def length(self) -> int:
        """The steps that each env took."""
        return len(self.replay.age) - self.replay.spec.history

    @property
    def q_values(self) -> Array:
        """Shape (states, actions)."""
        return self.replay.extras[: self.length].reshape(-1, self.replay.spec.actions)

    def sample(self, key: Array, n: int) -> Array:
        """States drawn with replacement."""
        return self.replay.observations_at(*self.replay.draw(key, n, self.length - 1))

    def take(self, key: Array, n: int) -> Array:
        """States drawn without replacement."""
        envs = self.replay.age.shape[1]
        rows = jax.random.choice(key, self.length * envs, (n,), replace=False)
        return self.replay.observations_at(*jnp.divmod(rows, envs))


@dataclass(frozen=True)
class Collection:
    """A `Stage` whose input is the policy."""

    env: Env
    steps: int

    @property
    def stride(self) -> int:
        """The number of envs: few enough that each gets well into its game."""
        return max(1, min(32, self.steps // 2000))

    def init(self, key: Array, policy: Policy) -> Collected:
        actor, spec = start(self.env, key, self.stride), self.env.spec
        q = jnp.zeros((self.stride, spec.actions))
        return Collected(actor, Replay.empty(spec, self.steps, actor.timestep, q))

    def step(
        self, state: Collected, policy: Policy, key: Array, iteration: Array
    ) -> tuple[Collected, Metrics]:
        q = policy(state.actor.observation)
        replay = state.replay.write(iteration, state.actor.timestep, q)
        actor, _ = act(self.env, state.actor, q, EPSILON, key)
        return Collected(actor, replay), {}
