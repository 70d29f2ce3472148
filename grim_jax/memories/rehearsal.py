"""Memories that give the LTM states to rehearse, and the simplest of them, which is noise."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import chain

from jax import Array

from grim_jax.agents.collection import Collected
from grim_jax.engine import activities
from grim_jax.engine.activities import Activity
from grim_jax.engine.training import of_seed, stack
from grim_jax.engine.work import Work
from grim_jax.generators.base import Sampler
from grim_jax.generators.noise import Noise
from grim_jax.generators.stages import Draw, DrawInputs, Pool
from grim_jax.memories.base import Lineage, Memory, Recalled
from grim_jax.policy import Policy
from grim_jax.stage import Params
from grim_jax.storage.records import Kind, Record, Result, Role

SAMPLES = 16
"""Real and generated states saved with each stage, for figures."""


class Rehearsal(Memory):
    """It learns from states that the game's frozen teacher collects."""

    kind, role, section = Kind.GENERATOR, Role.PREVIOUS_GENERATOR, "generator"

    @property
    def reads(self) -> tuple[Role, ...]:
        return (Role.TEACHER,)

    @property
    def states(self) -> int:
        """The paper's generator trains on the teacher's replay, which its steps limit."""
        return min(self.config.generator.states, self.config.teacher.steps)

    @property
    def game_steps(self) -> int:
        return self.states

    @property
    @abstractmethod
    def sampler(self) -> Sampler: ...

    @abstractmethod
    def learn(self, work: Work, current: Collected) -> list[Result]: ...

    def opened(self, kept: Lineage, games: int) -> Params:
        """The weights that `sampler` takes."""
        return next(kept)

    def draw(
        self,
        work: Work,
        activity: Activity,
        kept: Sequence[Lineage],
        games: int,
        n: int,
        labeller: Policy | None,
    ) -> Pool:
        """n states of that many games, with the labeller's outputs if there is one."""
        weights = stack(self.opened(mine, games) for mine in kept)
        stage = Draw(self.sampler, self.spec, n)
        return work.drive(activity, stage, DrawInputs(weights, labeller)).finish()

    def run(self, work: Work) -> list[Result]:
        current = work.collect(activities.STATES, work.policy(Role.TEACHER), self.states)
        results = self.learn(work, current)
        earlier = work.lineages(self.role)
        kept = [chain([r.weights], rest) for r, rest in zip(results, earlier, strict=True)]
        drawn = self.draw(work, activities.SAMPLES, kept, len(work.tasks), SAMPLES, None)
        real = work.layout.each_seed(_examples, current, work.keys(activities.SAMPLES))
        samples = work.layout.gather({"real": real, "generated": drawn.states[:, 0]})
        return [result._replace(samples=of_seed(samples, i)) for i, result in enumerate(results)]

    def recall(self, work: Work, ltm: Policy) -> Recalled:
        kept, games = work.lineages(self.role), len(work.parents[self.role].tasks)
        size = self.config.ltm.pseudo_states
        return Recalled(pool=self.draw(work, activities.PSEUDO_STATES, kept, games, size, ltm))

    def footprint(self, games: int) -> Mapping[str, int]:
        return {"generator.states": self.states * self.spec.step_bytes}

    def recall_footprint(self) -> Mapping[str, int]:
        each = self.spec.state_bytes + 4 * self.spec.actions
        return {"ltm.pool_size": self.config.ltm.pseudo_states * each}


class RandomInputs(Rehearsal):
    """It keeps nothing."""

    source, sampler, game_steps = "noise", Noise(), 0

    @property
    def states(self) -> int:
        """It needs them only to show beside its own."""
        return min(super().states, 2000)

    def identity(self, games: int) -> Mapping[str, object]:
        return {"source": self.source}

    def learn(self, work: Work, current: Collected) -> list[Result]:
        return [Result(Record(), {}) for _ in work.seeds]


def _examples(collected: Collected, key: Array) -> Array:
    return collected.sample(key, SAMPLES)
