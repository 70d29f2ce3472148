"""The stages that a method needs, each under a key that hashes all it depends on.

Methods whose stages have equal keys share them.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from grim_jax import settings
from grim_jax.config.schema import Config
from grim_jax.generators.tiles import Tiles
from grim_jax.pipeline.methods import Penalty, Recipe, Source
from grim_jax.stage import Params

REVISIONS = {
    "random": 1,
    "teacher": 1,
    "ltm": 1,
    "generator": 1,
    "fisher": 1,
    "twin": 1,
    "scratch": 1,
}
"""Raise a kind's number when a change to the code changes its results."""


class Given(NamedTuple):
    """A teacher that was trained elsewhere."""

    digest: str
    weights: Callable[[int], Params]
    """By seed."""


@dataclass(frozen=True, eq=False)
class Node:
    """One stage of the plan, for any seed."""

    kind: str
    tasks: tuple[str, ...]
    """The tasks seen so far. The last is the one that this stage trains on."""
    config: Config
    identity: Mapping[str, Any]
    parents: Mapping[str, "Node"] = field(default_factory=dict)
    source: Source | None = None
    given: Given | None = None
    penalty: Penalty | None = None
    key: str = field(init=False)

    def __post_init__(self) -> None:
        parents = {role: parent.key for role, parent in self.parents.items()}
        facts = [self.kind, REVISIONS[self.kind], self.tasks, self.identity, parents]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        object.__setattr__(self, "key", f"{self.kind}-{digest[:16]}")

    @property
    def task(self) -> str:
        return self.tasks[-1]


def plan(
    recipe: Recipe, given: Mapping[str, Given] | None = None, scratch: bool = False
) -> list[Node]:
    """A method's stages, parents first. With `scratch`, a student follows each generator."""
    config, source, penalty = recipe
    protocol = {"env": settings.changed(config.env), "eval": settings.changed(config.eval)}
    teaching = protocol | settings.changed(config.teacher)
    nodes: list[Node] = []
    memory: dict[str, Node] = {}  # All that crosses from one task to the next.
    for i, task in enumerate(config.tasks):
        seen, theirs = config.tasks[: i + 1], (given or {}).get(task)
        identity = teaching | ({"given": theirs.digest} if theirs else {})
        teacher = Node("teacher", (task,), config, identity, given=theirs)
        ltm = _ltm(recipe, seen, teacher, memory)
        nodes += [Node("random", (task,), config, protocol), teacher, ltm]
        if penalty and seen != config.tasks:
            parents = {"ltm": ltm} | _only(memory, "previous_ltm", "previous_fisher")
            identity = {"states": config.ewc.states} | ({"decay": penalty.decay} if i else {})
            nodes.append(Node("fisher", seen, config, identity, parents, penalty=penalty))
            memory["previous_fisher"] = nodes[-1]
        if source and (seen != config.tasks or (scratch and not i)):
            parents = {"teacher": teacher} | _only(memory, "previous_generator")
            if source.reads == "twin":
                nodes.append(parents.setdefault("twin", Node("twin", (task,), config, teaching)))
            elif source.reads:
                parents["ltm"] = ltm
            nodes.append(Node("generator", seen, config, source.identity, parents, source))
            memory["previous_generator"] = nodes[-1]
            if scratch:
                by_teacher = config.scratch.labels == "teacher" and not i
                nodes.append(_student(nodes[-1], teacher if by_teacher else ltm))
        memory["previous_ltm"] = ltm
    return nodes


def _ltm(recipe: Recipe, seen: tuple[str, ...], teacher: Node, memory: dict[str, Node]) -> Node:
    config, _, penalty = recipe
    identity = settings.changed(config.ltm)
    if "previous_generator" not in memory:
        identity = _without(identity, "alpha", "equal_shares", "pool_size")
    elif config.ltm.equal_shares:
        identity = _without(identity, "alpha")
    if penalty and "previous_fisher" in memory:
        identity["ewc"] = penalty.strength
    return Node("ltm", seen, config, identity, {"teacher": teacher, **memory}, penalty=penalty)


def _student(generator: Node, labeller: Node) -> Node:
    identity = _without(settings.changed(generator.config.ltm), "alpha", "equal_shares")
    parents = {"previous_generator": generator, labeller.kind: labeller}
    return Node("scratch", generator.tasks, generator.config, identity, parents)


def _without(identity: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in identity.items() if name not in names}


def _only(memory: Mapping[str, Node], *roles: str) -> dict[str, Node]:
    return {role: memory[role] for role in roles if role in memory}


def pool_size(node: Node) -> int:
    """The states that a stage draws from the previous generator: at most a batch per update."""
    if "previous_generator" not in node.parents:
        return 0
    ltm, generator = node.config.ltm, node.config.generator
    if node.kind != "generator":
        return min(ltm.pool_size, ltm.steps // ltm.update_period * ltm.batch_size)
    if node.source and isinstance(node.source.generator, Tiles):
        return min(generator.pool_size, node.source.generator.states)
    return min(generator.pool_size, generator.steps * generator.batch_size)
