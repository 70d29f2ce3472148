"""Distil a teacher into the LTM while rehearsing pseudo-states (eq. 3 to 5)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.acting import Actor, act, start
from grim_jax.agents.learner import Learner, descend, start_learner, updates_due
from grim_jax.agents.replay import Replay
from grim_jax.consolidation.config import LTMConfig
from grim_jax.consolidation.ewc import Anchor
from grim_jax.envs.base import Env
from grim_jax.generators.stages import Pool
from grim_jax.losses import distillation_error, ltm_loss, rescale
from grim_jax.policy import Policy
from grim_jax.stage import Mean, Metrics, Params


class ConsolidateInputs(NamedTuple):
    ltm: Policy
    """The weights to start from."""
    teacher: Policy
    statistics: tuple[Array, Array]
    """The shift and scale of the teacher's Q-values."""
    pool: Pool | None
    """Pseudo-states with the previous LTM's Q-values, or None for distillation alone."""
    anchor: Anchor | None = None
    """The penalty of EWC."""


class ConsolidateState(NamedTuple):
    learner: Learner
    actor: Actor
    replay: Replay
    """States of the current game, each with its target."""


@dataclass(frozen=True)
class Consolidate:
    """A `Stage`. The LTM acts, the teacher labels, and the updates that are due follow."""

    config: LTMConfig
    env: Env
    shares: int = 2
    """The current game gives one in this many of an update's 2 x `batch_size` states."""

    @property
    def steps(self) -> int:
        return self.config.steps

    @property
    def stride(self) -> int:
        return self.config.envs

    def init(self, key: Array, inputs: ConsolidateInputs) -> ConsolidateState:
        c, spec = self.config, self.env.spec
        actor = start(self.env, key, c.envs)
        targets = jnp.zeros((c.envs, spec.actions))
        replay = Replay.empty(spec, min(c.replay_size, c.steps), actor.timestep, targets)
        return ConsolidateState(start_learner(c, inputs.ltm), actor, replay)

    def step(
        self, state: ConsolidateState, inputs: ConsolidateInputs, key: Array, iteration: Array
    ) -> tuple[ConsolidateState, Metrics]:
        c, ltm, seen = self.config, state.learner.policy, state.actor.observation
        act_key, update_key = jax.random.split(key)
        targets = rescale(inputs.teacher(seen), *inputs.statistics, c.targets)
        replay = state.replay.write(iteration, state.actor.timestep, targets)
        actor, _ = act(self.env, state.actor, ltm(seen), c.epsilon, act_key)
        new = max(1, round(2 * c.batch_size / self.shares))

        def update(u: Array, carry: tuple[Learner, Array]) -> tuple[Learner, Array]:
            real_key, pseudo_key = jax.random.split(jax.random.fold_in(update_key, u))
            at = replay.draw(real_key, new, iteration)
            states, q_teacher = replay.observations_at(*at), replay.notes_at(*at)

            def error(params: Params) -> Array:
                if inputs.pool is None:
                    return distillation_error(ltm.apply(params, states), q_teacher).mean()
                pseudo, q_previous = inputs.pool.sample(pseudo_key, 2 * c.batch_size - new)
                assert q_previous is not None
                both = ltm.apply(params, jnp.concatenate([states, pseudo]))
                q, q_pseudo = jnp.split(both, [new])
                return ltm_loss(
                    q, q_teacher, q_pseudo=q_pseudo, q_previous=q_previous, alpha=c.alpha
                )

            def loss(params: Params) -> Array:
                value = error(params)
                return value if inputs.anchor is None else value + inputs.anchor.penalty(params)

            learner, value = descend(c, carry[0], loss, u * c.update_period)
            return learner, carry[1] + value

        first, last = updates_due(c, iteration)
        learner, total = jax.lax.fori_loop(first, last, update, (state.learner, jnp.zeros(())))
        metrics = {"return": actor.finished_scores, "loss": Mean.of(total, last - first)}
        return ConsolidateState(learner, actor, replay), metrics

    def with_actor(
        self, state: ConsolidateState, actor: Actor, iteration: Array
    ) -> ConsolidateState:
        """Go on in new games. Their first step marks the break in the replay."""
        return state._replace(actor=actor)
