"""Which stages a folder lacks, and in what order they run."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from grim_jax.errors import InputError
from grim_jax.pipeline.plan import Node, beneath
from grim_jax.storage.checkpoints import unfinished
from grim_jax.storage.manifest import StageEntry
from grim_jax.storage.records import Kind
from grim_jax.storage.store import Store

Plans = Mapping[str, Sequence[Node]]
"""Each method's stages."""

_EARLY = Kind.RANDOM, Kind.TEACHER


class Batch(NamedTuple):
    """Seeds that go through a stage together."""

    node: Node
    label: str
    seeds: list[int]
    resuming: bool = False


def labelled[Listed: Node | StageEntry](
    plans: Mapping[str, Sequence[Listed]],
) -> list[tuple[Listed, str]]:
    """Each distinct stage with its label: teachers first, then method by method."""
    distinct: dict[str, Listed] = {}
    users: dict[str, list[str]] = {}
    for name, nodes in plans.items():
        for node in nodes:
            distinct.setdefault(node.key, node)
            users.setdefault(node.key, []).append(name)
    stages = []
    for node in sorted(distinct.values(), key=lambda node: node.kind not in _EARLY):
        names = users[node.key]
        shown = names if len(names) < 6 else [*names[:3], f"and {len(names) - 3} more"]
        owners = f" ({', '.join(shown)})" if len(names) < len(plans) else ""
        stages.append((node, f"{node.kind} {node.task}{owners}"))
    return stages


def wanted(plans: Plans, until: str) -> list[tuple[Node, str]]:
    """The stages up to `until`: its goals, their games' reference scores, and all beneath them."""
    stages = labelled(plans)
    kind = {"teachers": Kind.TEACHER, "scratch": Kind.SCRATCH, "end": Kind.LTM}[until]
    goals = [node for node, _ in stages if node.kind == kind]
    if not goals:
        raise InputError("the from-scratch test needs a method that rehearses, such as grim")
    tasks = {task for node in goals for task in node.tasks}
    keys = beneath(goals).keys() | {
        n.key for n, _ in stages if n.kind in _EARLY and n.task in tasks
    }
    return [(node, label) for node, label in stages if node.key in keys]


def missing(store: Store, stages: Iterable[tuple[Node, str]], seeds: Sequence[int]) -> list[Batch]:
    """The batches that the store lacks. One that has a checkpoint goes on as it began."""
    work = []
    for node, label in stages:
        rest = [seed for seed in seeds if not store.has(node.key, seed)]
        for saved in unfinished(store.path(node.key)):
            if set(saved.seeds) <= set(rest):
                work.append(Batch(node, label, saved.seeds, resuming=True))
                rest = [seed for seed in rest if seed not in saved.seeds]
        work += [Batch(node, label, rest)] if rest else []
    return work
