"""The fast teacher: parallel Q(lambda), with no replay or target network (Gallici et al. 2024)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.acting import Actor, Outcome, act, exploration, outcome, start
from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.learner import Earlier, Learner, descend, start_learner
from grim_jax.envs.base import Env
from grim_jax.losses import lambda_returns, regression_loss
from grim_jax.networks.base import Network
from grim_jax.policy import fresh_policy
from grim_jax.stage import Mean, Metrics, Params


class PQNState(NamedTuple):
    learner: Learner
    actor: Actor


@dataclass(frozen=True)
class PQN:
    """A `Stage`. An iteration plays one rollout, then fits its lambda-returns."""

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
        return self.config.envs * self.config.rollout

    def init(self, key: Array, earlier: Earlier | None) -> PQNState:
        c = self.config
        network_key, env_key = jax.random.split(key)
        policy = fresh_policy(self.network, self.env.spec, network_key)
        return PQNState(start_learner(c, policy, earlier), start(self.env, env_key, c.envs))

    def step(
        self, state: PQNState, earlier: Earlier | None, key: Array, iteration: Array
    ) -> tuple[PQNState, Metrics]:
        c, policy, steps = self.config, state.learner.policy, iteration * self.stride
        play_key, order_key = jax.random.split(key)

        def play(actor: Actor, key: Array) -> tuple[Actor, tuple[Array, Array, Outcome, Mean]]:
            seen = actor.observation
            q = policy(seen)
            actor, action = act(self.env, actor, q, exploration(c, steps), key, self.actions)
            taken = outcome(c, action, actor.timestep)
            return actor, (seen, q.max(axis=-1), taken, actor.finished_scores)

        actor, rollout = jax.lax.scan(play, state.actor, jax.random.split(play_key, c.rollout))
        seen, values, taken, scores = rollout
        targets = lambda_returns(
            reward=taken.reward,
            terminal=taken.terminal,
            done=taken.done,
            value=jnp.concatenate([values[1:], policy(actor.observation).max(axis=-1)[None]]),
            discount=c.discount,
            trace=c.trace,
        )

        def fit(learner: Learner, batch: tuple[Array, Array]) -> tuple[Learner, Array]:
            at, key = jnp.divmod(batch[0], c.envs), batch[1]

            def loss(params: Params) -> Array:
                q = policy.apply(params, seen[at])
                error = regression_loss(q, taken.action[at], targets[at], taken.valid[at])
                if earlier:
                    error += earlier.loss(policy.replace(params=params), policy, key, c.batch_size)
                return error

            return descend(c, learner, loss, steps)

        order = jax.vmap(lambda key: jax.random.permutation(key, self.stride))(
            jax.random.split(order_key, c.epochs)
        ).reshape(-1, c.batch_size)
        keys = jax.random.split(jax.random.split(key, 3)[2], len(order))
        learner, losses = jax.lax.scan(fit, state.learner, (order, keys))
        metrics = {
            "return": jax.tree.map(jnp.sum, scores),
            "loss": Mean.of(losses.sum(), len(losses)),
        }
        return PQNState(learner, actor), metrics

    def with_actor(self, state: PQNState, actor: Actor, iteration: Array) -> PQNState:
        """Go on in new games."""
        return state._replace(actor=actor)
