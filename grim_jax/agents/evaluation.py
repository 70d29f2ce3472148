"""Score a policy on one episode per env, so that short episodes get no extra weight."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from grim_jax.agents.acting import Actor, act, start
from grim_jax.agents.config import EvalConfig
from grim_jax.envs.base import Env
from grim_jax.policy import Policy
from grim_jax.stage import Metrics


class EvaluationState(NamedTuple):
    actor: Actor
    returns: Array
    playing: Array
    """The envs that are still in their first episode."""


@dataclass(frozen=True)
class Evaluation:
    """A `Stage` whose input is the policy, or None for random play."""

    config: EvalConfig
    env: Env
    stride: int = 1

    @property
    def steps(self) -> int:
        return self.config.max_steps

    def init(self, key: Array, policy: Policy | None) -> EvaluationState:
        n = self.config.episodes
        return EvaluationState(start(self.env, key, n), jnp.zeros(n), jnp.ones(n, bool))

    def step(
        self, state: EvaluationState, policy: Policy | None, key: Array, iteration: Array
    ) -> tuple[EvaluationState, Metrics]:
        if policy is None:
            q, epsilon = jnp.zeros((self.config.episodes, self.env.spec.actions)), 1.0
        else:
            q, epsilon = policy(state.actor.observation), self.config.epsilon
        actor, _ = act(self.env, state.actor, q, epsilon, key)
        returns = jnp.where(state.playing, actor.score, state.returns)
        return EvaluationState(actor, returns, state.playing & ~actor.timestep.done), {}
