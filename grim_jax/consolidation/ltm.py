"""Distil a teacher into the LTM while rehearsing pseudo-states (eq. 3 to 5)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.acting import Actor, act, start
from grim_jax.agents.learner import Learner, Penalty, follow, start_learner, updates_due
from grim_jax.agents.replay import Replay
from grim_jax.consolidation.config import LTMConfig
from grim_jax.consolidation.objectives import Objective
from grim_jax.envs.base import Env
from grim_jax.generators.stages import Pool
from grim_jax.networks.convolution import precision
from grim_jax.policy import Policy
from grim_jax.stage import Mean, Metrics, Params, PyTree

Terms = dict[str, Array]
_GUIDANCE = 7
"""Folded into the key for acting. It gives a key that `act`'s own split does not."""


class ConsolidateInputs(NamedTuple):
    ltm: Policy
    """The weights to start from."""
    teacher: Callable[[Array], Array]
    statistics: PyTree
    """The objective's, of the teacher's Q-values."""
    pool: Pool | None
    """Pseudo-states with the previous LTM's Q-values, or None for distillation alone."""
    penalties: tuple[Penalty, ...] = ()


class ConsolidateState(NamedTuple):
    learner: Learner
    actor: Actor
    replay: Replay
    """States of the current game, each with its target."""


@dataclass(frozen=True)
class Consolidate:
    """A `Stage`. The LTM acts, the teacher labels, and the updates that are due follow.

    With `guidance`, the teacher takes some of the early actions (DAgger, Ross et al. 2011).
    """

    config: LTMConfig
    env: Env
    objective: Objective
    shares: float = 2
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
        targets = self.objective.label(inputs.teacher(seen), inputs.statistics)
        replay = state.replay.write(iteration, state.actor.timestep, targets)
        chance = jax.random.uniform(jax.random.fold_in(act_key, _GUIDANCE), (c.envs, 1))
        guided = iteration * c.envs / c.steps < c.guidance * chance
        values = jnp.where(guided, targets, ltm(seen))
        actor, _ = act(self.env, state.actor, values, c.epsilon, act_key)

        def update(u: Array, carry: tuple[Learner, Terms]) -> tuple[Learner, Terms]:
            learner, totals = carry
            real_key, pseudo_key = jax.random.split(jax.random.fold_in(update_key, u))
            at = replay.draw(real_key, max(1, round(2 * c.batch_size / self.shares)), iteration)
            batch = replay.observations_at(*at), replay.extras_at(*at)
            with precision(c.precision):
                gradient, terms = jax.grad(self._loss, has_aux=True)(
                    learner.policy.params, *batch, inputs, pseudo_key
                )
            learner = follow(c, learner, gradient, u * c.update_period)
            return learner, jax.tree.map(jnp.add, totals, terms)

        first, last = updates_due(c, iteration)
        names = ["loss", "distillation"] + ["rehearsal"] * (inputs.pool is not None)
        zeros = dict.fromkeys(names + ["penalty"] * bool(inputs.penalties), jnp.zeros(()))
        learner, totals = jax.lax.fori_loop(first, last, update, (state.learner, zeros))
        metrics = {name: Mean.of(total, last - first) for name, total in totals.items()}
        return ConsolidateState(learner, actor, replay), metrics | {"return": actor.finished_scores}

    def _loss(
        self, params: Params, states: Array, labels: Array, inputs: ConsolidateInputs, key: Array
    ) -> tuple[Array, Terms]:
        """Eq. 3, and its terms before `alpha` weighs them."""
        c, ltm, error = self.config, inputs.ltm, self.objective.loss
        if inputs.pool is None:
            terms = {"distillation": (loss := error(ltm.apply(params, states), labels).mean())}
        else:
            pseudo, q_previous = inputs.pool.sample(key, 2 * c.batch_size - len(states))
            assert q_previous is not None and not isinstance(c.alpha, tuple)
            both = ltm.apply(params, jnp.concatenate([states, pseudo]))
            q, q_pseudo = jnp.split(both, [len(states)])
            new, old = error(q, labels).mean(), error(q_pseudo, q_previous).mean()
            loss, terms = (
                c.alpha * new + (1 - c.alpha) * old,
                {"distillation": new, "rehearsal": old},
            )
        if inputs.penalties:
            terms["penalty"] = jnp.stack([each.penalty(params) for each in inputs.penalties]).sum()
            loss += terms["penalty"]
        return loss, terms | {"loss": loss}

    def with_actor(
        self, state: ConsolidateState, actor: Actor, iteration: Array
    ) -> ConsolidateState:
        """Go on in new games. Their first step marks the break in the replay."""
        return state._replace(actor=actor)
