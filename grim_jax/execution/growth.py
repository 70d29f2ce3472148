"""Join a new command with what its run folder already holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from grim_jax.config.files import preset
from grim_jax.config.schema import Config
from grim_jax.errors import InputError
from grim_jax.execution.schedule import Plans
from grim_jax.networks.own import OwnNetwork
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import Node, beneath, plan
from grim_jax.pipeline.recipe import Recipe
from grim_jax.storage.folder import Folder, sections
from grim_jax.storage.manifest import PYTHON, MethodEntry, StageEntry
from grim_jax.storage.records import Kind


def plan_in(folder: Folder, name: str, recipe: Recipe, scratch: bool) -> list[Node]:
    """A method's plan, under format 1's keys if the folder has its user's generator under those.

    Two generators could share such a key, so the folder notes which one it now stands for.
    """
    nodes, adopted = plan(recipe, scratch), folder.manifest.adopted
    if not any(entry.source == "user" for entry in folder.methods.values()):
        return nodes
    older = plan(recipe.as_format_1(), scratch)
    for new, old in zip(nodes, older, strict=True):
        if new.key != old.key:
            listed = name in folder.methods and old.key in [
                s.key for s in folder.methods[name].stages
            ]
            if listed and old.key not in [key for key, _ in adopted.values()]:
                batch_size = folder.method_config(name).generator.batch_size  # It caps the pool.
                if batch_size == recipe.config.generator.batch_size:
                    adopted[new.key] = [old.key, str(old.identity["code"])]
            return (
                plan(recipe.as_format_1(adopted[new.key][1]), scratch)
                if new.key in adopted
                else nodes
            )
    return nodes


def extended(
    folder: Folder, config: Config, table_for: Callable[[Config], MethodTable], plans: Plans
) -> tuple[Config, Plans]:
    """The config and plans of the whole folder. No stored stage may be left orphaned."""
    stored = [*folder.finished(), *folder.unfinished()]
    if not stored:
        return config, dict(plans)
    before = preset(folder.path / "config.toml")
    whole = replace(
        config,
        seeds=tuple(dict.fromkeys([*folder.seeds, *config.seeds])),
        methods=tuple(dict.fromkeys([*folder.methods, *config.methods])),
        variants=tuple({v.name: v for v in (*before.variants, *config.variants)}.values()),
    )
    table, scratch = table_for(whole), folder.tests_from_scratch(config)
    plans = {
        name: plans.get(name) or plan_in(folder, name, table.recipe(name), scratch)
        for name in whole.methods
        if table.can_build(name)
    }
    for stage in stored:
        nodes = plans.get(stage.method)
        if nodes and stage.key not in {node.key for node in nodes}:
            differences = _differences(folder, before, stage.method, nodes[0].recipe.config)
            raise InputError(
                f"{folder.path} holds work that this run would not match: {differences}. "
                "Choose another --out"
            )
    before = replace(before, env=folder.shared_config().env)
    unchanged = _facts(before) == _facts(config)
    names, planned = (
        folder.methods.keys() - plans.keys(),
        {n.key for p in plans.values() for n in p},
    )
    # Random play depends on the games' rules alone, so its key shows a change to their code.
    played = {s.key for s in stored if s.kind == Kind.RANDOM}
    if names and not (unchanged and played <= planned):
        raise InputError(
            f"{folder.path} holds your method {min(names)}. To change the run's games, teachers "
            "or settings, pass its code too: --methods FILE.py:NAME"
        )
    return whole, plans


def describe(folder: Folder, config: Config, plans: Plans) -> None:
    """Write the manifest and the config of what is about to run."""
    spec = next(iter(plans.values()))[0].recipe.family.spec
    folder.describe(config, spec, {name: _entry(nodes) for name, nodes in plans.items()})


def _entry(nodes: Sequence[Node]) -> MethodEntry:
    recipe = nodes[0].recipe
    used = [memory for memory in recipe.memories if any(n.kind == memory.kind for n in nodes)]
    last = [node for node in nodes if node.kind == Kind.LTM][-1:]
    played = [node.part.game_steps for node in beneath(last).values()]
    return MethodEntry(
        source=next((memory.source for memory in used if memory.source), None),
        stores_states=any(memory.stores_states for memory in used),
        settings=sections(recipe.config),
        stages=[StageEntry(node.kind, node.task, node.key, _network(node)) for node in nodes],
        needs_label=any(memory.needs_label for memory in used),
        game_steps=sum(filter(None, played)),
        borrows=None in played,
        python=PYTHON,
    )


def _network(node: Node) -> dict[str, object] | str | None:
    if isinstance(node.network, OwnNetwork):
        return node.network.digest
    return None if node.network is None else dict(node.network.describe() or {})


def _differences(folder: Folder, whole: Config, method: str, config: Config) -> str:
    before, now = _facts(whole) | sections(folder.method_config(method)), _facts(config)
    changes = [f"{k} was {before[k]} and is now {now[k]}" for k in now if before[k] != now[k]]
    inputs = "code, or the teachers' files," if config.teachers else "code"
    inputs = "code, or the agent file," if config.start_from else inputs
    return "; ".join(changes[:5]) or f"the {inputs} behind method {method} has changed"


def _facts(config: Config) -> dict[str, object]:
    """All the settings that decide what a stage computes."""
    lists = {"tasks": list(config.tasks), "teachers": list(config.teachers)}
    return sections(config) | lists | {"cycles": config.cycles, "start_from": config.start_from}
