"""A method with every part chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from grim_jax.config.schema import Config
from grim_jax.envs.base import Family
from grim_jax.envs.tasks import game_of
from grim_jax.errors import InputError
from grim_jax.memories.base import Memory
from grim_jax.pipeline.consolidate import Consolidation, Distiller
from grim_jax.pipeline.part import Learning
from grim_jax.pipeline.teach import Pretrained, Teacher, Trained
from grim_jax.storage.agents import AgentFile
from grim_jax.storage.records import Role, Turn

MakeLearning = Callable[[Distiller, Turn, Sequence[Memory]], Learning]


@dataclass(frozen=True)
class Recipe:
    config: Config
    family: Family
    trained: Trained
    """The teacher of any game that `pretrained` lacks."""
    pretrained: Mapping[str, Pretrained]
    distiller: Distiller
    memories: tuple[Memory, ...]
    learning: MakeLearning | None = Consolidation
    """How the LTM learns each turn's game. None if it learns them all at once."""
    start: AgentFile | None = None

    @property
    def known(self) -> tuple[str, ...]:
        """The games that were learnt before this run."""
        return self.start.agent.tasks if self.start else ()

    def teacher(self, task: str) -> Teacher:
        return self.pretrained.get(task, self.trained)

    def check(self) -> None:
        """Refuse settings that cannot work together, and trace each part of a user's once."""
        c, twins = self.config, any(Role.TWIN in memory.reads for memory in self.memories)
        if c.cycles > 1 and len(c.tasks) == 1:
            raise InputError("cycles needs two games or more. For one, raise its steps")
        if self.start and not self.learning:
            raise InputError("joint needs every teacher, so it cannot start from an agent file")
        new = c.tasks[len(self.known) :]
        if untaught := [task for task in new if twins or task not in self.pretrained]:
            self.trained.check(self.family.make(game_of(untaught[0]), c.env))
        self.distiller.check()
        if self.learning:
            self.learning(self.distiller, Turn(c.tasks), ()).check(self.family)
        for memory in self.memories:
            memory.check(self.trained.network)

    def as_format_1(self, digest: str = "") -> "Recipe":
        return replace(self, memories=tuple(memory.as_format_1(digest) for memory in self.memories))
