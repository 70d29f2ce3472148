"""The paper's teacher: DQN with a replay and a target network (Mnih et al. 2015)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.acting import Actor, act, exploration, outcome, start
from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.learner import Earlier, Learner, descend, start_learner, updates_due
from grim_jax.agents.replay import Replay
from grim_jax.envs.base import Env
from grim_jax.losses import dqn_loss
from grim_jax.networks.base import Network
from grim_jax.policy import Policy, fresh_policy
from grim_jax.stage import Mean, Metrics, Params


class DQNState(NamedTuple):
    learner: Learner
    target: Policy
    actor: Actor
    replay: Replay
    """Time t holds observation t and the `Outcome` that led to it."""


@dataclass(frozen=True)
class DQN:
    """A `Stage`. An iteration steps each env once, then makes the updates that are due."""

    config: TeacherConfig
    env: Env
    network: Network
    actions: tuple[int, ...] = ()
    """Those that it explores with. By default, all."""

    @property
    def steps(self) -> int:
        return self.config.steps

    @property
    def stride(self) -> int:
        return self.config.envs

    def init(self, key: Array, earlier: Earlier | None) -> DQNState:
        c, spec = self.config, self.env.spec
        network_key, env_key = jax.random.split(key)
        policy = fresh_policy(self.network, spec, network_key)
        actor = start(self.env, env_key, c.envs)
        nothing = outcome(c, jnp.zeros(c.envs, jnp.int32), actor.timestep)
        replay = Replay.empty(spec, min(c.replay_size, c.steps), actor.timestep, nothing)
        replay = replay.write(0, actor.timestep, nothing)
        learner = start_learner(c, policy, earlier)
        return DQNState(learner, learner.policy, actor, replay)

    def step(
        self, state: DQNState, earlier: Earlier | None, key: Array, iteration: Array
    ) -> tuple[DQNState, Metrics]:
        c = self.config
        act_key, update_key = jax.random.split(key)
        q = state.learner.policy(state.actor.observation)
        epsilon = exploration(c, iteration * c.envs)
        actor, action = act(self.env, state.actor, q, epsilon, act_key, self.actions)
        now = iteration + 1
        replay = state.replay.write(now, actor.timestep, outcome(c, action, actor.timestep))

        def update(u: Array, carry: tuple[Learner, Policy, Array]) -> tuple[Learner, Policy, Array]:
            learner, target, total = carry
            key = jax.random.fold_in(update_key, u)
            time, env = replay.draw(key, c.batch_size, now, first=1)
            taken = replay.extras_at(time, env)

            def loss(params: Params) -> Array:
                error = dqn_loss(
                    learner.policy.apply(params, replay.observations_at(time - 1, env)),
                    taken.action,
                    reward=taken.reward,
                    terminal=taken.terminal,
                    q_next=target(replay.observations_at(time, env)),
                    discount=c.discount,
                    valid=taken.valid,
                )
                if earlier:
                    policy, other = learner.policy.replace(params=params), jax.random.split(key, 3)
                    error += earlier.loss(policy, target, other[2], c.batch_size)
                return error

            steps = u * c.update_period
            learner, value = descend(c, learner, loss, steps)
            copy = (steps + c.update_period) // c.target_period > steps // c.target_period
            return (
                learner,
                jax.lax.cond(copy, lambda: learner.policy, lambda: target),
                total + value,
            )

        first, last = updates_due(c, iteration, after=c.learning_starts)
        learner, target, total = jax.lax.fori_loop(
            first, last, update, (state.learner, state.target, jnp.zeros(()))
        )
        metrics = {"return": actor.finished_scores, "loss": Mean.of(total, last - first)}
        return DQNState(learner, target, actor, replay), metrics

    def with_actor(self, state: DQNState, actor: Actor, iteration: Array) -> DQNState:
        """Go on in new games. Their opening replaces the replay's newest step, as a break."""
        nothing = outcome(self.config, jnp.zeros(self.config.envs, jnp.int32), actor.timestep)
        return state._replace(
            actor=actor, replay=state.replay.write(iteration, actor.timestep, nothing)
        )
