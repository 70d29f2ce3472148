"""Join a new command with what its run folder already holds."""

from collections.abc import Mapping
from dataclasses import replace

from grim_jax.config.files import preset
from grim_jax.config.schema import Config
from grim_jax.errors import InputError
from grim_jax.execution.schedule import Plans
from grim_jax.pipeline.methods import Method, MethodTable
from grim_jax.pipeline.plan import Given, plan
from grim_jax.storage.folder import Folder, sections


def extended(
    folder: Folder,
    config: Config,
    own: Mapping[str, Method],
    given: Mapping[str, Given],
    plans: Plans,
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
    table = MethodTable(whole, own)
    plans = {
        name: plans.get(name) or plan(table.recipe(name), given, folder.tests_from_scratch(config))
        for name in whole.methods
        if table.can_build(name)
    }
    for stage in stored:
        nodes = plans.get(stage.method)
        if nodes and stage.key not in {node.key for node in nodes}:
            differences = _differences(folder, before, stage.method, nodes[0].config)
            raise InputError(
                f"{folder.path} holds work that this run would not match: {differences}. "
                "Choose another --out"
            )
    unchanged = (tuple(folder.tasks), sections(before)) == (config.tasks, sections(config))
    if not unchanged and (names := folder.methods.keys() - plans.keys()):
        raise InputError(
            f"{folder.path} holds your method {min(names)}. To change the run's tasks or "
            "settings, pass its code too: --methods FILE.py:NAME"
        )
    return whole, plans


def _differences(folder: Folder, whole: Config, method: str, config: Config) -> str:
    before = sections(folder.method_config(method))
    before |= {"tasks": folder.tasks, "teachers": list(whole.teachers)}
    now = sections(config) | {"tasks": list(config.tasks), "teachers": list(config.teachers)}
    changes = [f"{k} was {before[k]} and is now {now[k]}" for k in now if before[k] != now[k]]
    inputs = "code, or the teachers' files," if config.teachers else "code"
    return "; ".join(changes[:5]) or f"the {inputs} behind method {method} has changed"
