"""The stages that distil: the LTM learning one game or all, and the from-scratch test's student."""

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
from grim_jax.consolidation.joint import AllGames, AllTeachers, ForEachGame
from grim_jax.consolidation.ltm import Consolidate, ConsolidateInputs
from grim_jax.consolidation.objectives import Divergence, Objective, OwnObjective, SquaredError
from grim_jax.consolidation.real_outputs import for_teacher
from grim_jax.consolidation.student import Student
from grim_jax.engine import activities
from grim_jax.engine.scoring import Scores
from grim_jax.engine.training import Monitoring, lowest_loss
from grim_jax.engine.work import Work
from grim_jax.envs.base import Family
from grim_jax.errors import InputError
from grim_jax.memories.base import Memory
from grim_jax.networks.base import Network
from grim_jax.networks.own import OwnNetwork
from grim_jax.pipeline import boundaries
from grim_jax.pipeline.part import learner_footprint, with_network, without
from grim_jax.policy import Policy, depth
from grim_jax.spec import Spec
from grim_jax.stage import PyTree
from grim_jax.storage.records import Result, Role, Turn

_FLOORS = "least_share", "least_weight"
_REHEARSAL = "alpha", "equal_shares", *_FLOORS, "pool_size"
"""The settings of `ltm` that a stage with nothing to rehearse does not read."""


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
        c = self.config.ltm
        ours = Divergence(c.targets, c.temperature) if c.loss == "kl" else SquaredError(c.targets)
        return self.own_objective or ours

    @property
    def reference_states(self) -> int:
        """How many of a teacher's states give the objective's statistics."""
        count = min(self.config.ltm.normalisation_states, self.config.teacher.steps)
        return 0 if self.objective.raw else count

    def statistics(self, work: Work, teacher: Policy) -> PyTree:
        if not (count := self.reference_states):
            return None
        objective = for_teacher(self.objective, teacher.network)
        return _statistics(objective, work.collect(activities.NORMALISATION, teacher, count))

    def identity(self, settings: LTMConfig) -> dict[str, object]:
        facts = with_network(frozen.changed(settings, "ltm"), self.own_network)
        own = self.own_objective
        ours = "targets", "loss", "temperature"
        return without(facts, *ours) | {"objective": own.digest} if own else facts

    def check(self) -> None:
        c, games = self.config.ltm, len(self.config.tasks)
        if not self.own_network:
            c.network.check(self.spec, "ltm.network")
        elif c.precision != "float32":
            raise InputError("ltm.precision is for our networks alone: set it to float32")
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

    def monitoring(self, work: Work, c: LTMConfig) -> Monitoring[PyTree]:
        def score(params: PyTree, step: int) -> Scores:
            policy = Policy(params, self.network, self.spec)
            return boundaries.scores(work, lambda task: policy, step, ended=step >= c.steps)

        return Monitoring(
            weights=lambda state: state.learner.policy.params,
            merit=lowest_loss,
            window=c.window,
            score=score,
            period=c.eval_period,
            score_at_start=True,
        )

    def footprint(self, c: LTMConfig) -> dict[str, int]:
        parts = learner_footprint(c, "ltm", self.network, self.spec)
        return parts | {"ltm.replay_size": min(c.replay_size, c.steps) * self.spec.step_bytes}


@dataclass(frozen=True)
class Consolidation:
    """A `Learning`: the LTM copies the turn's teacher, and recalls its memories."""

    distiller: Distiller
    turn: Turn
    memories: Sequence[Memory]
    """None at the first game."""
    teacher = Role.TEACHER
    revision, section = 1, "ltm"

    @property
    def settings(self) -> LTMConfig:
        c, game = self.distiller.config.ltm, self.distiller.config.tasks.index(self.turn.task)
        return replace(c, alpha=c.alpha[game]) if isinstance(c.alpha, tuple) else c

    @property
    def reads(self) -> tuple[Role, ...]:
        return (self.teacher,)

    @property
    def game_steps(self) -> int:
        return self.settings.steps + self.distiller.reference_states

    def check(self, family: Family) -> None:
        """The distiller has its own."""

    def identity(self) -> Mapping[str, object]:
        facts = self.distiller.identity(self.settings)
        if not any(memory.source for memory in self.memories):
            facts = without(facts, *_REHEARSAL)
        else:
            facts = without(facts, *(["alpha"] if self.settings.equal_shares else _FLOORS))
        for memory in self.memories:
            facts |= memory.recall_identity()
        return facts

    def run(self, work: Work) -> list[Result]:
        c, network, objective = self.settings, self.distiller.network, self.distiller.objective
        teacher, games = work.policy(self.teacher), len(work.tasks)
        if games > 1:
            ltm = work.policy(Role.PREVIOUS_LTM)
        elif objective.raw and network == teacher.network:
            # Without normalisation, the paper's first LTM is a copy of its teacher.
            return work.adopt(teacher)
        else:
            ltm = work.fresh_policy(network, activities.LTM_WEIGHTS)
        statistics = self.distiller.statistics(work, teacher)
        recalled = [memory.recall(work, ltm) for memory in self.memories]
        pool = next((each.pool for each in recalled if each.pool is not None), None)
        penalties = tuple(each.penalty for each in recalled if each.penalty is not None)
        stage = Consolidate(c, work.env, for_teacher(objective, teacher.network))
        if pool is not None and c.equal_shares:
            shares = 1 / c.least_share if games * c.least_share > 1 else games
            alpha = max(1 / games, c.least_weight)
            stage = replace(stage, config=replace(c, alpha=alpha), shares=shares)
        inputs = ConsolidateInputs(ltm, teacher, statistics, pool, penalties)
        return work.train(activities.LTM, stage, inputs, self.distiller.monitoring(work, c))

    def footprint(self, games: int) -> Mapping[str, int]:
        parts = self.distiller.footprint(self.settings)
        for memory in self.memories:
            parts |= memory.recall_footprint()
        return parts


@dataclass(frozen=True)
class Joint:
    """A `Part`: the LTM copies every teacher at once, with all the turns' steps and updates."""

    distiller: Distiller
    revision, section = 1, "ltm"

    @property
    def settings(self) -> LTMConfig:
        config, c = self.distiller.config, self.distiller.config.ltm
        games, turns = len(config.tasks), len(config.tasks) * config.cycles
        lengths = {name: turns * getattr(c, name) for name in ("steps", "window", "eval_period")}
        return replace(c, **lengths, envs=games * c.envs, replay_size=games * c.replay_size)

    @property
    def game_steps(self) -> int:
        d = self.distiller
        return self.settings.steps + len(d.config.tasks) * d.reference_states

    def identity(self) -> Mapping[str, object]:
        facts = self.distiller.identity(self.settings)
        return without(facts, *_REHEARSAL)

    def run(self, work: Work) -> list[Result]:
        """Each teacher is the parent under its game's name."""
        c, d = self.settings, self.distiller
        alone = [replace(work, tasks=(task,), cycle=1) for task in work.tasks]
        teachers = tuple(map(work.policy, work.tasks))
        statistics = tuple(map(d.statistics, alone, teachers))
        # With one share, an update has as many states as one that rehearses.
        games = AllGames(tuple(each.env for each in alone))
        objectives = tuple(for_teacher(d.objective, teacher.network) for teacher in teachers)
        stage = Consolidate(c, games, ForEachGame(objectives), shares=1)
        ltm = work.fresh_policy(d.network, activities.LTM_WEIGHTS)
        inputs = ConsolidateInputs(ltm, AllTeachers(teachers), statistics, None)
        monitoring = d.monitoring(work, c)._replace(score_at_start=False)
        return work.train(activities.LTM, stage, inputs, monitoring)

    def footprint(self, games: int) -> Mapping[str, int]:
        return self.distiller.footprint(self.settings)


@dataclass(frozen=True)
class ScratchTest:
    """A `Part`: a fresh network learns from one memory's pseudo-states alone."""

    distiller: Distiller
    memory: Memory
    labeller: Role
    revision, section, game_steps = 1, "ltm", 0

    def identity(self) -> Mapping[str, object]:
        facts = self.distiller.identity(self.distiller.config.ltm)
        return without(facts, "alpha", "equal_shares", *_FLOORS, "guidance")

    def run(self, work: Work) -> list[Result]:
        d = self.distiller
        objective = SquaredError() if d.objective.raw else d.objective
        objective = for_teacher(objective, (labeller := work.policy(self.labeller)).network)
        pool = self.memory.recall(work, labeller).pool
        assert pool is not None
        stage = Student(d.config.ltm, d.spec, d.network, objective)
        monitoring = d.monitoring(work, d.config.ltm)._replace(
            score=lambda params, step: work.score(Policy(params, d.network, d.spec), step),
            score_at_start=False,
        )
        return work.train(activities.STUDENT, stage, pool, monitoring)

    def footprint(self, games: int) -> Mapping[str, int]:
        d = self.distiller
        learner = learner_footprint(d.config.ltm, "ltm", d.network, d.spec)
        return {**learner, **self.memory.recall_footprint()}


@partial(jax.jit, static_argnums=0)
def _statistics(objective: Objective, collected: Collected) -> PyTree:
    return jax.vmap(lambda one: objective.statistics(one.q_values))(collected)
