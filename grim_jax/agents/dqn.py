"""The paper's teacher: DQN with a replay and a target network (Mnih et al. 2015)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.acting import Actor, choose, exploration, outcome, start, take
from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.learner import (
    Earlier,
    Learner,
    descend,
    start_learner,
    updates_due,
)
from grim_jax.agents.replay import Replay
from grim_jax.envs.base import Env
from grim_jax.envs.host import HostEnv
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
    """A `Stage`. An iteration steps each env once, and makes the updates that are due.

    Games on the host step during the updates, so their newest transitions wait for the next.
    """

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
        action, env_key = choose(q, epsilon, act_key, self.actions)

        def play(state: DQNState) -> DQNState:
            actor = take(self.env, state.actor, action, env_key)
            taken = outcome(c, action, actor.timestep)
            replay = state.replay.write(iteration + 1, actor.timestep, taken)
            return state._replace(actor=actor, replay=replay)

        if isinstance(self.env, HostEnv):
            # No pool's id is negative. Each `where` only makes one part wait for the one before.
            begun = self.env.begin(state.actor.env_state, action)
            update_key = jnp.where(begun.pool[0] < 0, key, update_key)
            state, loss = self._learn(state, earlier, update_key, iteration, newest=iteration)
            begun = begun._replace(pool=jnp.where(begun.pool < 0, loss.total > 0, begun.pool))
            state = play(state._replace(actor=state.actor._replace(env_state=begun)))
        else:
            state, loss = self._learn(play(state), earlier, update_key, iteration, iteration + 1)
        return state, {"return": state.actor.finished_scores, "loss": loss}

    def _learn(
        self,
        state: DQNState,
        earlier: Earlier | None,
        update_key: Array,
        iteration: Array,
        newest: Array,
    ) -> tuple[DQNState, Mean]:
        """The updates that are due, on the replay up to time `newest`."""
        c, replay = self.config, state.replay

        def update(u: Array, carry: tuple[Learner, Policy, Array]) -> tuple[Learner, Policy, Array]:
            learner, target, total = carry
            key = jax.random.fold_in(update_key, u)
            time, env = replay.draw(key, c.batch_size, newest, first=1)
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
        return state._replace(learner=learner, target=target), Mean.of(total, last - first)

    def with_actor(self, state: DQNState, actor: Actor, iteration: Array) -> DQNState:
        """Go on in new games. Their opening replaces the replay's newest step, as a break."""
        nothing = outcome(self.config, jnp.zeros(self.config.envs, jnp.int32), actor.timestep)
        return state._replace(
            actor=actor, replay=state.replay.write(iteration, actor.timestep, nothing)
        )
