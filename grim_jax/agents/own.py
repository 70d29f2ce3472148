"""A teacher of a user's own. We play the games, and their code learns from each rollout."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.acting import Actor, act, exploration, outcome, start
from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.learner import Learner
from grim_jax.envs.base import Env
from grim_jax.networks.base import Network
from grim_jax.own import Own
from grim_jax.policy import Policy, fresh_policy
from grim_jax.stage import Mean, Metrics, Params, PyTree


class Rollout(NamedTuple):
    """Transitions. Each array starts with (`teacher.rollout`, `teacher.envs`)."""

    observation: Array
    action: Array
    reward: Array
    terminal: Array
    """A true ending: nothing is to be bootstrapped from `next_observation`."""
    done: Array
    """A true ending, or the time limit."""
    valid: Array
    """False for the step that resets a game, which is not to be learnt from."""
    next_observation: Array


class OwnAlgorithm(Own):
    noun, functions = "teacher", ("init", "step")

    def init(self, params: Params) -> PyTree:
        return self.call("init", params)

    def step(
        self, policy: Policy, state: PyTree, rollout: Rollout, key: Array
    ) -> tuple[Params, PyTree, Mapping[str, Array]]:
        parts = "params", "state", "metrics"
        params, after, metrics = self.call("step", policy, state, rollout, key, returns=parts)
        self.require_step((policy.params, state), (params, after), metrics)
        return params, after, metrics

    def preferences(self, q: Array, epsilon: Array, key: Array) -> tuple[Array, Array | float]:
        """The values and the epsilon to act by. A user's `act` decides alone."""
        if not hasattr(self.code, "act"):
            return q, epsilon
        self.require_array("act", action := self.call("act", q, key), q.shape[:1], "int32")
        return jax.nn.one_hot(action, q.shape[1]), 0.0


class OwnState(NamedTuple):
    learner: Learner
    actor: Actor


@dataclass(frozen=True)
class OwnLearning:
    """A `Stage`. An iteration plays one rollout, then calls the user's `step`."""

    config: TeacherConfig
    env: Env
    network: Network
    algorithm: OwnAlgorithm

    @property
    def steps(self) -> int:
        return self.config.steps

    @property
    def stride(self) -> int:
        return self.config.envs * self.config.rollout

    def init(self, key: Array, inputs: None) -> OwnState:
        network_key, env_key = jax.random.split(key)
        policy = fresh_policy(self.network, self.env.spec, network_key)
        state = jax.tree.map(jnp.asarray, self.algorithm.init(policy.params))
        return OwnState(Learner(policy, state), start(self.env, env_key, self.config.envs))

    def step(
        self, state: OwnState, inputs: None, key: Array, iteration: Array
    ) -> tuple[OwnState, Metrics]:
        c, (policy, own, _) = self.config, state.learner
        play_key, learn_key = jax.random.split(key)

        def play(actor: Actor, key: Array) -> tuple[Actor, tuple[Rollout, Mean]]:
            own_key, key = jax.random.split(key)
            seen, epsilon = actor.observation, exploration(c, iteration * self.stride)
            q, chance = self.algorithm.preferences(policy(seen), epsilon, own_key)
            actor, action = act(self.env, actor, q, chance, key)
            step = Rollout(seen, *outcome(c, action, actor.timestep), actor.observation)
            return actor, (step, actor.finished_scores)

        actor, played = jax.lax.scan(play, state.actor, jax.random.split(play_key, c.rollout))
        rollout, scores = played
        params, own, logged = self.algorithm.step(policy, own, rollout, learn_key)
        metrics = {name: Mean.of(value) for name, value in logged.items()}
        metrics["return"] = jax.tree.map(jnp.sum, scores)
        return OwnState(Learner(policy.replace(params=params), own), actor), metrics

    def with_actor(self, state: OwnState, actor: Actor, iteration: Array) -> OwnState:
        """Go on in new games."""
        return state._replace(actor=actor)
