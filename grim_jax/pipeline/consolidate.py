"""The stages that distil: the LTM learning a game, and the student of the from-scratch test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax import frozen
from grim_jax.agents.collection import Collected
from grim_jax.config.schema import Config
from grim_jax.consolidation.config import LTMConfig
from grim_jax.consolidation.ltm import Consolidate, ConsolidateInputs
from grim_jax.consolidation.objectives import Objective, OwnObjective, SquaredError
from grim_jax.consolidation.student import Student
from grim_jax.engine import activities
from grim_jax.engine.scoring import Scores
from grim_jax.engine.training import Monitoring, lowest_loss
from grim_jax.engine.work import Work
from grim_jax.errors import InputError
from grim_jax.memories.base import Memory
from grim_jax.networks.base import Network
from grim_jax.networks.own import OwnNetwork
from grim_jax.pipeline.part import learner_footprint, with_network, without
from grim_jax.policy import Policy, depth
from grim_jax.spec import Spec
from grim_jax.stage import Params, PyTree
from grim_jax.storage.records import Result, Role


@dataclass(frozen=True)
class Distiller:
    """The LTM's network and objective: ours, or a user's."""

    config: Config
    spec: Spec
    own_network: OwnNetwork | None = None
    own_objective: OwnObjective | None = None

    @property
    def network(self) -> Network:
        return self.own_network or self.config.ltm.network

    @property
    def objective(self) -> Objective:
        return self.own_objective or SquaredError(self.config.ltm.targets)

    def identity(self, settings: LTMConfig) -> dict[str, object]:
        facts = with_network(frozen.changed(settings, "ltm"), self.own_network)
        own = self.own_objective
        return without(facts, "targets") | {"objective": own.digest} if own else facts

    def check(self) -> None:
        c, games = self.config.ltm, len(self.config.tasks)
        if not self.own_network:
            c.network.check(self.spec, "ltm.network")
        depth(self.network, self.spec)
        if c.steps < c.update_period:
            raise InputError(
                f"the LTM would never learn: ltm.steps ({c.steps}) is below "
                f"ltm.update_period ({c.update_period})"
            )
        if isinstance(c.alpha, tuple) and len(c.alpha) != games:
            raise InputError(
                f"ltm.alpha has {len(c.alpha)} values. Give one, or one for each of the {games} "
                "games: the first game's is not used. To compare values, use grim-jax sweep"
            )

        def loss(q: Array) -> Array:
            labels = self.objective.label(q[:2], self.objective.statistics(q))
            return self.objective.loss(q[:2], labels).sum()

        jax.eval_shape(jax.grad(loss), jax.ShapeDtypeStruct((7, self.spec.actions), jnp.float32))

    def monitoring(self, work: Work) -> Monitoring[PyTree]:
        return Monitoring(
            weights=lambda state: state.learner.policy.params,
            merit=lowest_loss,
            window=self.config.ltm.window,
            score=lambda params, step: work.score(Policy(params, self.network, self.spec), step),
            period=self.config.ltm.eval_period,
        )


@dataclass(frozen=True)
class Consolidation:
    """A `Part`: the LTM copies the teacher of game number `games`, and recalls its memories."""

    distiller: Distiller
    games: int
    memories: Sequence[Memory]
    """None at the first game."""
    revision, section = 1, "ltm"

    @property
    def settings(self) -> LTMConfig:
        c = self.distiller.config.ltm
        return replace(c, alpha=c.alpha[self.games - 1]) if isinstance(c.alpha, tuple) else c

    def identity(self) -> Mapping[str, object]:
        facts = self.distiller.identity(self.settings)
        if not any(memory.source for memory in self.memories):
            facts = without(facts, "alpha", "equal_shares", "pool_size")
        elif self.settings.equal_shares:
            facts = without(facts, "alpha")
        for memory in self.memories:
            facts |= memory.recall_identity()
        return facts

    def run(self, work: Work) -> list[Result]:
        c, network, objective = self.settings, self.distiller.network, self.distiller.objective
        teacher, statistics = work.policy(Role.TEACHER), None
        if self.games > 1:
            ltm = work.policy(Role.PREVIOUS_LTM)
        elif objective.raw and network == teacher.network:
            # Without normalisation, the paper's first LTM is a copy of its teacher.
            return work.adopt(teacher)
        else:
            ltm = work.fresh_policy(network, activities.LTM_WEIGHTS)
        if not objective.raw:
            count = min(c.normalisation_states, work.config.teacher.steps)
            statistics = _statistics(
                objective, work.collect(activities.NORMALISATION, teacher, count)
            )
        recalled = [memory.recall(work, ltm) for memory in self.memories]
        pool = next((each.pool for each in recalled if each.pool is not None), None)
        penalties = tuple(each.penalty for each in recalled if each.penalty is not None)
        stage = Consolidate(c, work.env, objective)
        if pool is not None and c.equal_shares:
            stage = replace(stage, config=replace(c, alpha=1 / self.games), shares=self.games)
        monitoring = self.distiller.monitoring(work)._replace(
            score=partial(self._score, work), score_at_start=True
        )
        inputs = ConsolidateInputs(ltm, teacher, statistics, pool, penalties)
        return work.train(activities.LTM, stage, inputs, monitoring)

    def footprint(self, games: int) -> Mapping[str, int]:
        c, spec = self.settings, self.distiller.spec
        parts = learner_footprint(c, "ltm", self.distiller.network, spec)
        parts["ltm.replay_size"] = min(c.replay_size, c.steps) * spec.step_bytes
        for memory in self.memories:
            parts |= memory.recall_footprint()
        return parts

    def _score(self, work: Work, params: Params, step: int) -> Scores:
        policy = Policy(params, self.distiller.network, self.distiller.spec)
        if step or self.games == 1:
            return work.score(policy, step)
        # The previous stage ended by playing these weights in the earlier games' same episodes.
        ends = [record.scores[1 - self.games :] for record in work.records(Role.PREVIOUS_LTM)]
        new = work.score(policy, 0, work.tasks[-1:])
        return [[s._replace(step=0) for s in a] + b for a, b in zip(ends, new, strict=True)]


@dataclass(frozen=True)
class ScratchTest:
    """A `Part`: a fresh network learns from one memory's pseudo-states alone."""

    distiller: Distiller
    memory: Memory
    labeller: Role
    revision, section = 1, "ltm"

    def identity(self) -> Mapping[str, object]:
        return without(self.distiller.identity(self.distiller.config.ltm), "alpha", "equal_shares")

    def run(self, work: Work) -> list[Result]:
        d = self.distiller
        objective = SquaredError() if d.objective.raw else d.objective
        pool = self.memory.recall(work, work.policy(self.labeller)).pool
        assert pool is not None
        stage = Student(d.config.ltm, d.spec, d.network, objective)
        return work.train(activities.STUDENT, stage, pool, d.monitoring(work))

    def footprint(self, games: int) -> Mapping[str, int]:
        d = self.distiller
        learner = learner_footprint(d.config.ltm, "ltm", d.network, d.spec)
        return {**learner, **self.memory.recall_footprint()}


@partial(jax.jit, static_argnums=0)
def _statistics(objective: Objective, collected: Collected) -> PyTree:
    return jax.vmap(lambda one: objective.statistics(one.q_values))(collected)
