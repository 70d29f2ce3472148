"""The baselines' stages, which learn by reinforcement on top of what earlier games left."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from grim_jax.agents import packnet
from grim_jax.agents.column import Column
from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.dqn import DQN
from grim_jax.agents.learner import Earlier
from grim_jax.agents.pqn import PQN
from grim_jax.engine import activities
from grim_jax.engine.scoring import Scores
from grim_jax.engine.training import Monitoring, highest_return
from grim_jax.engine.work import Work
from grim_jax.envs.base import Family
from grim_jax.envs.tasks import game_of
from grim_jax.errors import InputError
from grim_jax.memories.base import Memory, Recalled
from grim_jax.pipeline import boundaries
from grim_jax.pipeline.consolidate import Consolidation, Distiller
from grim_jax.pipeline.teach import Trained
from grim_jax.policy import Policy
from grim_jax.stage import Params, PyTree, Stage
from grim_jax.storage.records import TD_LOSS, Result, Role, Turn


@dataclass(frozen=True)
class _Reinforcing:
    """It has the teacher's algorithm and settings, and the LTM's network."""

    distiller: Distiller
    revision, section, reads = 1, "baseline", ()

    @property
    def usual_steps(self) -> int:
        return self.distiller.config.teacher.steps + self.distiller.config.ltm.steps

    @property
    def settings(self) -> TeacherConfig:
        c = self.distiller.config
        return replace(
            c.teacher,
            steps=c.baseline.steps or self.usual_steps,
            learning_rate=c.baseline.learning_rate or c.teacher.learning_rate,
            network=c.ltm.network,
            dueling=False,  # Its head knows one game's actions.
        )

    @property
    def game_steps(self) -> int:
        return self.settings.steps

    @property
    def as_teacher(self) -> Trained:
        return Trained(self.settings, self.distiller.spec, self.distiller.own_network)

    def identity(self) -> Mapping[str, object]:
        return self.as_teacher.identity()

    def check(self, family: Family) -> None:
        config = self.distiller.config
        try:
            self.as_teacher.check(family.make(game_of(config.tasks[-1]), config.env))
        except InputError as error:
            raise InputError(f"a baseline learns as a teacher does, and {error}") from None

    def footprint(self, games: int) -> Mapping[str, int]:
        return self.as_teacher.footprint(games)

    @property
    def _algorithm(self) -> type[DQN] | type[PQN]:
        return DQN if self.settings.algorithm == "dqn" else PQN

    def _ltm(self, work: Work) -> Policy:
        if Role.PREVIOUS_LTM in work.parents:
            return work.policy(Role.PREVIOUS_LTM)
        return work.fresh_policy(self.distiller.network, activities.LTM_WEIGHTS)

    def _train(
        self,
        work: Work,
        stage: Stage[PyTree, Earlier],
        earlier: Earlier,
        score: Callable[[Params, int], Scores] | None = None,
        keep_best: bool = True,
    ) -> list[Result]:
        monitoring: Monitoring[PyTree] = Monitoring(
            weights=lambda state: state.learner.policy.params,
            merit=highest_return if keep_best else None,
            window=self.settings.window,
            score=score,
            period=self.settings.eval_period,
            score_at_start=True,
        )
        return list(map(_marked, work.train(activities.REINFORCEMENT, stage, earlier, monitoring)))


@dataclass(frozen=True)
class Finetuning(_Reinforcing):
    """A `Learning`: the LTM itself learns each game, with whatever its memories add to the loss."""

    turn: Turn
    memories: Sequence[Memory]

    def identity(self) -> Mapping[str, object]:
        facts = dict(super().identity())
        for memory in self.memories:
            facts |= memory.recall_identity()
        return facts

    def run(self, work: Work) -> list[Result]:
        ltm = self._ltm(work)
        earlier = _earlier(ltm.params, [memory.recall(work, ltm) for memory in self.memories])

        def score(params: Params, step: int) -> Scores:
            policy = ltm.replace(params=params)
            return boundaries.scores(work, lambda task: policy, step, step >= self.game_steps)

        stage = self._algorithm(self.settings, work.env, ltm.network)
        return self._train(work, stage, earlier, score)

    def footprint(self, games: int) -> Mapping[str, int]:
        parts = dict(super().footprint(games))
        for memory in self.memories:
            parts |= memory.recall_footprint()
        return parts


class Packing(Finetuning):
    """PackNet's `Learning`. The weights that it keeps play this game, and masks give the others."""

    def identity(self) -> Mapping[str, object]:
        c = self.distiller.config.baseline
        return {**super().identity(), "prune": c.prune, "retrain": c.retrain}

    def run(self, work: Work) -> list[Result]:
        c, ltm = self.distiller.config.baseline, self._ltm(work)
        recalled = [memory.recall(work, ltm) for memory in self.memories]
        packed, params = next((each.packed for each in recalled if each.packed), None), ltm.params
        packed_games = work.parents[Role.PREVIOUS_LTM].tasks[::-1] if packed else ()
        if packed and "head" in params:
            fresh = work.fresh_policy(ltm.network, activities.HEAD_WEIGHTS)
            params = {**params, "head": fresh.params["head"]}
        earlier = _earlier(params, recalled)._replace(trainable=packnet.free(packed, params))

        def score(params: Params, step: int) -> Scores:
            def policy_for(task: str) -> Policy:
                if not packed or task not in work.tasks[:-1]:
                    return ltm.replace(params=params)
                return ltm.replace(
                    params=packnet.unpacked(packed, params, packed_games.index(task))
                )

            return boundaries.scores(work, policy_for, step, step >= self.game_steps)

        stage = packnet.Pruning(
            self.settings, work.env, ltm.network, self._algorithm, c.prune, c.retrain
        )
        return self._train(work, stage, earlier, score, keep_best=False)


class Progress(_Reinforcing):
    """A `Part`: a fresh column learns the game beside the frozen LTM, which then distils it."""

    @property
    def usual_steps(self) -> int:
        return self.distiller.config.teacher.steps

    @property
    def network(self) -> Column:
        return Column(self.distiller.config.ltm.network)

    def run(self, work: Work) -> list[Result]:
        fresh = work.fresh_policy(self.network, activities.COLUMN_WEIGHTS).params
        earlier = Earlier({**fresh, "base": self._ltm(work).params})
        return self._train(work, self._algorithm(self.settings, work.env, self.network), earlier)


class Compression(Consolidation):
    """A `Learning`: the LTM distils the column in place of the teacher."""

    teacher = Role.COLUMN

    def check(self, family: Family) -> None:
        Progress(self.distiller).check(family)


def _earlier(params: Params, recalled: Sequence[Recalled]) -> Earlier:
    replayed = next((each.replayed for each in recalled if each.replayed), None)
    penalties = tuple(each.penalty for each in recalled if each.penalty is not None)
    return Earlier(params, None, replayed, penalties)


def _marked(result: Result) -> Result:
    rows = [r._replace(metric=TD_LOSS) if r.metric == "loss" else r for r in result.record.training]
    return result._replace(record=result.record._replace(training=rows))
