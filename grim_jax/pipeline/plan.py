"""The stages that a method needs, each under a key that hashes all it depends on.

Methods whose stages have equal keys share them.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from grim_jax import frozen
from grim_jax.envs.tasks import game_of
from grim_jax.memories.base import Memory
from grim_jax.networks.base import Network
from grim_jax.pipeline import boundaries
from grim_jax.pipeline.consolidate import Joint, ScratchTest
from grim_jax.pipeline.inherit import Recorded, inherited
from grim_jax.pipeline.part import Part, without
from grim_jax.pipeline.recipe import Recipe
from grim_jax.pipeline.reinforce import Progress
from grim_jax.pipeline.teach import RandomPlay, Teacher
from grim_jax.storage.records import Kind, Role, Turn, turns


@dataclass(frozen=True, eq=False)
class Node:
    """One stage of the plan, for any seed."""

    kind: Kind
    tasks: tuple[str, ...]
    """The tasks seen so far. The last is the one that this stage trains on."""
    recipe: Recipe
    part: Part
    identity: Mapping[str, object]
    parents: Mapping[str, "Node"] = field(default_factory=dict)
    """By `Role`."""
    network: Network | None = None
    """That of the weights it keeps, if they are a policy's."""
    cycle: int = 1
    key: str = field(init=False)

    def __post_init__(self) -> None:
        parents = {role: parent.key for role, parent in self.parents.items()}
        facts = [self.kind, self.part.revision, self.tasks, self.identity, parents]
        facts += [self.cycle] * (self.cycle > 1)
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        object.__setattr__(self, "key", f"{self.kind}-{digest[:16]}")

    @property
    def task(self) -> str:
        """As tables name it, with its cycle."""
        return Turn(self.tasks, self.cycle).name


Carried = Mapping[str, Node]
"""All that crosses from one game to the next: the LTM and its memories."""


def learn_in_turn(recipe: Recipe, carried: Carried) -> Iterator[tuple[Node, Node, list[Node]]]:
    """The algorithm. For each game, its teacher, the LTM after it, and the memories after it."""
    for turn in turns(recipe.config.tasks, recipe.config.cycles)[len(recipe.known) :]:
        teacher = teach(recipe, turn.task, recipe.teacher(turn.task))
        ltm = consolidate(recipe, turn, teacher, carried)
        memories = {m.role: remember(recipe, m, teacher, ltm, carried) for m in recipe.memories}
        carried = {Role.PREVIOUS_LTM: ltm, **memories}  # type: ignore[dict-item]
        yield teacher, ltm, list(memories.values())


def teach(recipe: Recipe, task: str, teacher: Teacher, kind: Kind = Kind.TEACHER) -> Node:
    identity = {**_protocol(recipe, task), **teacher.identity()}
    return Node(kind, (task,), recipe, teacher, identity, network=teacher.network)


def consolidate(recipe: Recipe, turn: Turn, teacher: Node, carried: Carried) -> Node:
    assert recipe.learning
    part = recipe.learning(recipe.distiller, turn, recipe.memories if carried else ())
    identity, parents = {**part.identity(), **boundaries.identity(recipe.config)}, dict(carried)
    if Role.TEACHER in part.reads:
        parents = {Role.TEACHER: teacher, **parents}
    else:  # The teacher is only the reference for its scores.
        identity |= _protocol(recipe, turn.task)
    if Role.COLUMN in part.reads:
        parents[Role.COLUMN] = _column(recipe, turn, carried)
    network = recipe.distiller.network
    return Node(Kind.LTM, turn.seen, recipe, part, identity, parents, network, turn.cycle)


def remember(recipe: Recipe, memory: Memory, teacher: Node, ltm: Node, carried: Carried) -> Node:
    offered: dict[str, Node] = {Role.TEACHER: teacher, Role.LTM: ltm, **carried}
    if Role.TWIN in memory.reads:
        offered[Role.TWIN] = teach(recipe, teacher.task, recipe.trained.as_twin(), Kind.TWIN)
    parents = {
        role: offered[role] for role in map(str, (*memory.reads, memory.role)) if role in offered
    }
    identity = memory.identity(len(ltm.tasks))
    return Node(memory.kind, ltm.tasks, recipe, memory, identity, parents, cycle=ltm.cycle)


def plan(recipe: Recipe, scratch: bool = False) -> list[Node]:
    """A method's stages, parents first. With `scratch`, a student follows each generator."""
    if not recipe.learning:
        return _at_once(recipe)
    nodes, carried = _from_agent(recipe)
    steps = list(learn_in_turn(recipe, carried))
    for teacher, ltm, memories in steps:
        nodes += [_random(teacher), teacher, *ltm.parents.values(), ltm]
        first, last = len(ltm.tasks) == 1, ltm is steps[-1][1]
        for memory, node in zip(recipe.memories, memories, strict=True):
            tested = scratch and memory.source
            if not last or (first and tested):  # Nothing recalls what follows the last game.
                nodes += [*node.parents.values(), node]
                by_teacher = first and recipe.config.scratch.labels == "teacher"
                nodes += [_student(memory, node, teacher if by_teacher else ltm)] if tested else []
    return list({node.key: node for node in nodes}.values())


def last_memories(recipe: Recipe) -> list[Node]:
    """Those after the last game, which only an agent file needs."""
    return [*learn_in_turn(recipe, _from_agent(recipe)[1])][-1][2] if recipe.learning else []


def beneath(nodes: Iterable[Node]) -> dict[str, Node]:
    """These stages and all that they depend on, by key."""
    found, waiting = {}, list(nodes)
    while waiting:
        if (node := waiting.pop()).key not in found:
            found[node.key] = node
            waiting += node.parents.values()
    return found


def _at_once(recipe: Recipe) -> list[Node]:
    c, part = recipe.config, Joint(recipe.distiller)
    teachers = {task: teach(recipe, task, recipe.teacher(task)) for task in c.tasks}
    identity, network = {**part.identity(), **boundaries.identity(c)}, recipe.distiller.network
    ltm = Node(Kind.LTM, c.tasks, recipe, part, identity, teachers, network, c.cycles)
    return [*(node for t in teachers.values() for node in (_random(t), t)), ltm]


def _from_agent(recipe: Recipe) -> tuple[list[Node], Carried]:
    """The stages that an agent file stands for, if the run starts from one, and what they carry."""
    if not (file := recipe.start):
        return [], {}
    known, identity, network = recipe.known, {"agent": file.digest}, recipe.distiller.network
    weights, nodes = inherited(file, recipe.distiller, recipe.memories), []
    *earlier, (_, _, latest) = file.agent.scores
    for kind, task, scores in earlier:
        seen = known[: known.index(task) + 1] if kind == Kind.LTM else (task,)
        nodes.append(Node(kind, seen, recipe, Recorded(scores), identity))
    ltm = Node(Kind.LTM, known, recipe, Recorded(latest, weights), identity, network=network)
    carried: dict[str, Node] = {Role.PREVIOUS_LTM: ltm}
    for memory in recipe.memories:
        part = Recorded(weights=file.agent.memories[memory.kind][1])
        carried[memory.role] = Node(memory.kind, known, recipe, part, identity)
    return [*nodes, *carried.values()], carried


def _random(teacher: Node) -> Node:
    protocol = _protocol(teacher.recipe, teacher.task)
    return Node(Kind.RANDOM, teacher.tasks, teacher.recipe, RandomPlay(), protocol)


def _column(recipe: Recipe, turn: Turn, carried: Carried) -> Node:
    part = Progress(recipe.distiller)
    identity = {**_protocol(recipe, turn.task), **part.identity()}
    parents = {role: node for role, node in carried.items() if role == Role.PREVIOUS_LTM}
    return Node(Kind.COLUMN, turn.seen, recipe, part, identity, parents, part.network, turn.cycle)


def _student(memory: Memory, generator: Node, labeller: Node) -> Node:
    recipe, role = generator.recipe, Role(labeller.kind)
    part, network = ScratchTest(recipe.distiller, memory, role), recipe.distiller.network
    parents: dict[str, Node] = {memory.role: generator, role: labeller}
    tasks, cycle = generator.tasks, generator.cycle
    return Node(Kind.SCRATCH, tasks, recipe, part, part.identity(), parents, network, cycle)


def _protocol(recipe: Recipe, task: str) -> dict[str, object]:
    rules = recipe.family.identity(game_of(task), recipe.config.env)
    scoring = without(frozen.changed(recipe.config.eval, "eval"), *boundaries.SETTINGS)
    return {"env": rules, "eval": scoring}
