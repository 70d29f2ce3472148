"""Turn one seed of a finished method into an agent file."""

from pathlib import Path

from grim_jax.config.files import preset
from grim_jax.engine.work import lineage
from grim_jax.errors import InputError
from grim_jax.execution.runner import Watcher, prepare, train_batch
from grim_jax.execution.schedule import labelled, missing
from grim_jax.pipeline.methods import MethodTable, own_networks
from grim_jax.pipeline.plan import Node, last_memories
from grim_jax.pipeline.user_code import Code
from grim_jax.storage.agents import Agent, write_agent
from grim_jax.storage.folder import Finished, Folder, sections
from grim_jax.storage.locks import locked
from grim_jax.storage.records import Kind, Score, task_of


def export_agent(
    folder: Folder, method: str, seed: int, code: Code, out: Path, watcher: Watcher
) -> None:
    """A run has no use for a memory of its last game, so this trains that, and stores it there."""
    if out.suffix.lower() != ".npz" or out.is_dir():
        raise InputError(f"--out must name a .npz file, not {out}")
    stages = [s for s in folder.finished() if (s.method, s.seed) == (method, seed)]
    ends = [s for s in stages if (s.kind, s.task) == (Kind.LTM, [*folder.turns][-1])]
    if not ends:
        raise InputError(f"{method} has not finished its last game for seed {seed}")
    ltm = folder.policy(ends[0], own_networks(code.methods))
    config = preset(folder.path / "config.toml", methods=[method], seeds=[seed], until="end")
    run = prepare(config, folder.path, code)
    recipe = run.whole[1][method][0].recipe
    nodes = last_memories(recipe)
    _train(folder, nodes, seed, watcher)
    memories = {
        str(m.kind): (
            m.source,
            m.whole(lineage(folder.store, {m.role: node}, m.role, seed), len(folder.tasks)),
        )
        for m, node in zip(recipe.memories, nodes, strict=True)
    }
    chosen = MethodTable(run.config, *code).choices(method)
    is_variant = chosen.root and (chosen.changes or chosen.root != method)
    variant = {"base": chosen.root, **chosen.changes} if is_variant else None
    settings, tasks = sections(recipe.config), tuple(folder.tasks)
    write_agent(out, Agent(method, variant, settings, tasks, _scores(stages), memories), ltm)


def _train(folder: Folder, nodes: list[Node], seed: int, watcher: Watcher) -> None:
    stages = labelled({"": [each for node in nodes for each in (*node.parents.values(), node)]})
    with locked(folder.path):
        if work := missing(folder.store, stages, [seed]):
            recipe = nodes[0].recipe
            watcher.planned(recipe.config.override(seeds=[seed]), folder.spec, len(work), 0)
        for batch in work:
            with locked(folder.store.path(batch.node.key)):
                train_batch(folder, batch, watcher)


def _scores(stages: list[Finished]) -> list[tuple[Kind, str, list[Score]]]:
    """With several cycles, the last one's. The last LTM's come last."""
    found = {}
    for stage in stages:
        if stage.kind in (Kind.RANDOM, Kind.TEACHER, Kind.LTM):
            last = {score.eval_task: score._replace(step=0) for score in stage.record.scores}
            found[Kind(stage.kind), task_of(stage.task)] = list(last.values())
    return [(kind, task, scores) for (kind, task), scores in found.items()]
