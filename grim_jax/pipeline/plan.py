"""The stages that a method needs, each under a key that hashes all it depends on.

Methods whose stages have equal keys share them.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from grim_jax import frozen
from grim_jax.envs.tasks import game_of
from grim_jax.memories.base import Memory
from grim_jax.networks.base import Network
from grim_jax.pipeline.consolidate import Consolidation, ScratchTest
from grim_jax.pipeline.part import Part
from grim_jax.pipeline.recipe import Recipe
from grim_jax.pipeline.teach import RandomPlay, Teacher
from grim_jax.storage.records import Kind, Role


@dataclass(frozen=True, eq=False)
class Node:
    """One stage of the plan, for any seed."""

    kind: Kind
    tasks: tuple[str, ...]
    """The tasks seen so far. The last is the one that this stage trains on."""
    recipe: Recipe
    part: Part
    identity: Mapping[str, object]
    parents: Mapping[Role, "Node"] = field(default_factory=dict)
    network: Network | None = None
    """That of the weights it keeps, if they are a policy's."""
    key: str = field(init=False)

    def __post_init__(self) -> None:
        parents = {role: parent.key for role, parent in self.parents.items()}
        facts = [self.kind, self.part.revision, self.tasks, self.identity, parents]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        object.__setattr__(self, "key", f"{self.kind}-{digest[:16]}")

    @property
    def task(self) -> str:
        return self.tasks[-1]


Carried = Mapping[Role, Node]
"""All that crosses from one game to the next: the LTM and its memories."""


def learn_in_turn(recipe: Recipe) -> Iterator[tuple[Node, Node, list[Node]]]:
    """The algorithm. For each game, its teacher, the LTM after it, and the memories after it."""
    carried: Carried = {}
    for game, task in enumerate(recipe.config.tasks, 1):
        seen = recipe.config.tasks[:game]
        teacher = teach(recipe, task, recipe.teacher(task))
        ltm = consolidate(recipe, seen, teacher, carried)
        memories = {m.role: remember(recipe, m, teacher, ltm, carried) for m in recipe.memories}
        carried = {Role.PREVIOUS_LTM: ltm, **memories}
        yield teacher, ltm, list(memories.values())


def teach(recipe: Recipe, task: str, teacher: Teacher, kind: Kind = Kind.TEACHER) -> Node:
    identity = {**_protocol(recipe, task), **teacher.identity()}
    return Node(kind, (task,), recipe, teacher, identity, network=teacher.network)


def consolidate(recipe: Recipe, seen: tuple[str, ...], teacher: Node, carried: Carried) -> Node:
    part = Consolidation(recipe.distiller, len(seen), recipe.memories if carried else ())
    parents = {Role.TEACHER: teacher, **carried}
    return Node(Kind.LTM, seen, recipe, part, part.identity(), parents, recipe.distiller.network)


def remember(recipe: Recipe, memory: Memory, teacher: Node, ltm: Node, carried: Carried) -> Node:
    offered = {Role.TEACHER: teacher, Role.LTM: ltm, **carried}
    if Role.TWIN in memory.reads:
        offered[Role.TWIN] = teach(recipe, ltm.task, recipe.trained.as_twin(), Kind.TWIN)
    parents = {role: offered[role] for role in (*memory.reads, memory.role) if role in offered}
    return Node(memory.kind, ltm.tasks, recipe, memory, memory.identity(len(ltm.tasks)), parents)


def plan(recipe: Recipe, scratch: bool = False) -> list[Node]:
    """A method's stages, parents first. With `scratch`, a student follows each generator."""
    nodes: list[Node] = []
    for teacher, ltm, memories in learn_in_turn(recipe):
        protocol = _protocol(recipe, ltm.task)
        nodes += [Node(Kind.RANDOM, teacher.tasks, recipe, RandomPlay(), protocol), teacher, ltm]
        first, last = len(ltm.tasks) == 1, ltm.tasks == recipe.config.tasks
        for memory, node in zip(recipe.memories, memories, strict=True):
            tested = scratch and memory.source
            if not last or (first and tested):  # Nothing recalls what follows the last game.
                nodes += [
                    *(parent for parent in node.parents.values() if parent not in nodes),
                    node,
                ]
                by_teacher = first and recipe.config.scratch.labels == "teacher"
                nodes += [_student(memory, node, teacher if by_teacher else ltm)] if tested else []
    return nodes


def _student(memory: Memory, generator: Node, labeller: Node) -> Node:
    recipe, role = generator.recipe, Role(labeller.kind)
    part, parents = (
        ScratchTest(recipe.distiller, memory, role),
        {memory.role: generator, role: labeller},
    )
    network = recipe.distiller.network
    return Node(Kind.SCRATCH, generator.tasks, recipe, part, part.identity(), parents, network)


def _protocol(recipe: Recipe, task: str) -> dict[str, object]:
    rules = recipe.family.identity(game_of(task), recipe.config.env)
    return {"env": rules, "eval": frozen.changed(recipe.config.eval, "eval")}
