"""Start from an agent file: its games count as learnt, and its LTM and memories as just stored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from grim_jax import settings, zoo
from grim_jax.config.schema import Config
from grim_jax.engine.work import Work
from grim_jax.errors import InputError
from grim_jax.memories.base import Memory, size_of
from grim_jax.pipeline.consolidate import Distiller
from grim_jax.policy import fitted
from grim_jax.stage import Params
from grim_jax.storage.agents import AgentFile, read_agent
from grim_jax.storage.records import Record, Result, Score

_FIXED = (
    *("env.sticky_actions", "env.noop_max", "env.fire", "eval.epsilon", "eval.max_steps"),
    *("ltm.network.", "ltm.targets", "ltm.loss", "ltm.temperature"),
    *("generator.kind", "generator.latents", "generator.channels", "generator.hidden"),
    *("generator.background", "generator.sparse", "tiles.size", "tiles.codes", "tiles.width"),
    *("tiles.per_game", "tiles.choices"),
)
"""How the settings start that give the agent's scores and arrays their meaning."""


@dataclass(frozen=True, eq=False)
class Recorded:
    """A `Part` whose work was done in the agent's own run."""

    scores: Sequence[Score] = ()
    weights: Params = None
    revision, section, game_steps = 1, "ltm", None

    def run(self, work: Work) -> list[Result]:
        return [Result(Record(scores=self.scores), self.weights) for _ in work.seeds]

    def footprint(self, games: int) -> Mapping[str, int]:
        return {"start_from": size_of(self.weights)}


def started(config: Config) -> tuple[Config, AgentFile | None]:
    """The config with the agent's games first, and with the settings that the agent fixes."""
    if not (name := config.start_from):
        return config, None
    if config.cycles > 1 or config.orders > 1:
        raise InputError("start_from never meets its earlier games again: drop cycles and orders")
    file = read_agent(name if zoo.is_named(name) else str(Path(name).expanduser().resolve()))
    agent, known = file.agent, len(file.agent.tasks)
    if config.family != file.spec.family:
        raise InputError(
            f"{name} is a {file.spec.family} agent, and cannot learn {config.tasks[0]}"
        )
    new = config.tasks[known:] if config.tasks[:known] == agent.tasks else config.tasks
    if old := [task for task in new if task in agent.tasks] or ([] if new else config.tasks):
        raise InputError(f"{name} already knows {old[0]}. Name its new games alone, with --tasks")
    changes = {**_fixed(file), "tasks": (*agent.tasks, *new), "start_from": file.name}
    if agent.variant and agent.method not in [variant.name for variant in config.variants]:
        changes["variants"] = {agent.method: agent.variant}
    if "start_from" in config.typed and "methods" not in config.typed:
        changes["methods"] = [agent.method]
    _require_fixed(file, config, config.typed, "this run")
    return replace(config.override(changes), typed=config.typed), file


def inherited(file: AgentFile, distiller: Distiller, memories: Sequence[Memory]) -> Params:
    """The LTM's weights, once it is sure that this method can go on from them."""
    config, agent = distiller.config, file.agent
    method = config.methods[0]
    if distiller.spec != file.spec:
        raise InputError(f"{file.name} is for {file.spec}, and these games have {distiller.spec}")
    if file.own_network and not distiller.own_network:
        raise InputError(f"{file.name} has a network of your own. Pass --methods FILE.py:NAME")
    _require_fixed(file, config, settings.values(config).keys(), method)
    for memory in memories:
        source, kept = agent.memories.get(memory.kind, ("", None))
        if source != memory.source:
            raise InputError(
                f"{file.name} was made by {agent.method}, and lacks the memory that {method} "
                f"needs. Use --methods {agent.method}"
            )
        if not memory.fits(kept, len(agent.tasks)):
            raise InputError(
                f"the {memory.kind} in {file.name} has other sizes than {method} gives it here. "
                "Use the code, generator.states and teacher.steps that made it"
            )
    return fitted(file.weights, distiller.network, file.spec, file.name).params


def _require_fixed(file: AgentFile, config: Config, names: Collection[str], owner: str) -> None:
    ours = settings.values(config)
    theirs = settings.values(settings.override(config, _fixed(file)))
    for name in ours:
        if name in names and ours[name] != theirs[name]:
            raise InputError(
                f"{file.name} was made with {name} {theirs[name]}, which cannot change, "
                f"but {owner} has {ours[name]}"
            )


def _fixed(file: AgentFile) -> dict[str, object]:
    return {name: value for name, value in file.agent.settings.items() if name.startswith(_FIXED)}
