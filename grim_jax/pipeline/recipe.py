"""A method with every part chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from grim_jax.config.schema import Config
from grim_jax.envs.base import Family
from grim_jax.envs.tasks import game_of
from grim_jax.memories.base import Memory
from grim_jax.pipeline.consolidate import Distiller
from grim_jax.pipeline.teach import Pretrained, Teacher, Trained
from grim_jax.storage.records import Role


@dataclass(frozen=True)
class Recipe:
    config: Config
    family: Family
    trained: Trained
    """The teacher of any game that `pretrained` lacks."""
    pretrained: Mapping[str, Pretrained]
    distiller: Distiller
    memories: tuple[Memory, ...]

    def teacher(self, task: str) -> Teacher:
        return self.pretrained.get(task, self.trained)

    def check(self) -> None:
        """Refuse settings that cannot work together, and trace each part of a user's once."""
        twins = any(Role.TWIN in memory.reads for memory in self.memories)
        if untaught := [task for task in self.config.tasks if twins or task not in self.pretrained]:
            self.trained.check(self.family.make(game_of(untaught[0]), self.config.env))
        self.distiller.check()
        for memory in self.memories:
            memory.check(self.trained.network)

    def as_format_1(self, digest: str = "") -> "Recipe":
        return replace(self, memories=tuple(memory.as_format_1(digest) for memory in self.memories))
