"""Score a run's stored weights, or a policy, again: under the same protocol or another."""

from collections.abc import Callable, Mapping, Sequence

from grim_jax.agents import packnet
from grim_jax.config.files import base_preset
from grim_jax.config.schema import Config
from grim_jax.engine.scoring import score
from grim_jax.engine.training import stack
from grim_jax.envs.base import Family
from grim_jax.envs.families import family_of
from grim_jax.envs.tasks import named, task_name
from grim_jax.errors import InputError
from grim_jax.networks.own import OwnNetwork
from grim_jax.pipeline.methods import own_networks
from grim_jax.pipeline.user_code import Code
from grim_jax.policy import Policy
from grim_jax.spec import Spec
from grim_jax.storage.folder import Finished, Folder
from grim_jax.storage.records import Kind, Score


def rescore(
    folder: Folder, changes: Mapping[str, object], code: Code, tell: Callable[[str], None]
) -> list[Finished]:
    """Every finished stage that has scores, with new ones for the weights that it kept."""
    folder.require_whole()
    stages = [s for s in folder.finished() if s.record.scores]
    stages = [s for s in stages if s.record.bytes or s.kind == Kind.RANDOM]  # Not an agent's past.
    if not stages:
        raise InputError(f"{folder.path} has no finished stage yet")
    family, own = family_for(folder.spec, folder.tasks, code.families), own_networks(code.methods)
    for stage in stages:
        folder.network(stage.method, stage.key, own)  # Missing code is named before any game.
    scores: dict[tuple[str, int], list[Score]] = {}
    for key in dict.fromkeys(stage.key for stage in stages):
        batch = list({stage.seed: stage for stage in stages if stage.key == key}.values())
        stage, seeds = batch[0], [stage.seed for stage in batch]
        own_rules = folder.method_config(stage.method)
        config, usual = under(own_rules, changes), own_rules.eval.episodes
        tell(
            f"{stage.kind} {stage.task}"
            + f" ({stage.method})" * (stage.kind in (Kind.LTM, Kind.SCRATCH))
        )
        for task, old in {old.eval_task: old for old in stage.record.scores}.items():
            fewer = config.eval.boundary_episodes * (old.episodes < usual)
            rules = config.override({"eval.episodes": fewer}) if fewer else config
            policies = [policy_on(folder, s, task, own) for s in batch if s.kind != Kind.RANDOM]
            policy = stack(policies) if policies else None
            found = score(rules, [task], seeds, policy, stage.record.steps, family)
            for seed, mine in zip(seeds, found, strict=True):
                scores.setdefault((key, seed), []).extend(mine)
    return [s._replace(record=s.record._replace(scores=scores[s.key, s.seed])) for s in stages]


def policy_on(folder: Folder, stage: Finished, task: str, own: Sequence[OwnNetwork]) -> Policy:
    """The Q-network with which a stage plays that game. Only packnet's depends on the game."""
    policy, entry, names = folder.policy(stage, own), folder.methods[stage.method], [*folder.turns]
    if not entry.needs_label or task not in policy.origin.tasks[:-1]:
        return policy
    masks = [s for s in entry.stages if s.kind == Kind.MASKS]
    latest = [s for s in masks if names.index(s.task) <= names.index(stage.task)]
    latest = [s for s in latest if folder.store.has(s.key, stage.seed)]
    packed, games = (
        folder.store.weights(latest[-1].key, stage.seed),
        folder.turns[latest[-1].task].seen,
    )
    params = packnet.unpacked(packed, policy.params, games[::-1].index(task))
    return policy.replace(params=params).with_origin(policy.origin._replace(tasks=(task,)))


def under(config: Config, changes: Mapping[str, object]) -> Config:
    """`config` with other rules. A rule for FIRE that a new emulator lacks goes back to auto."""
    changed = config.override(changes)
    if changed.env.backend != config.env.backend and config.env.fire == "before-noops":
        return config.override({"env.fire": "auto"}).override(changes)
    return changed


def family_for(spec: Spec, tasks: Sequence[str], own: Sequence[Family]) -> Family:
    """The family of these tasks, which weights of that `spec` must be able to play."""
    for task in tasks:
        if (family := family_of(task, own)).spec != spec:
            other = f": it has {family.spec}, not {spec}" * (family.spec.family == spec.family)
            raise InputError(f"a {spec.family} policy cannot play {task}{other}")
    return family


def task_for(spec: Spec, spelling: str, own: Sequence[Family]) -> str:
    """The task that `spelling` names, to someone who has that family in mind."""
    mine = (named(spelling, spec.family, f.games()) for f in own if f.spec.family == spec.family)
    return next(mine, None) or task_name(spelling, spec.family)


def rules_of(policy: Policy, tasks: Sequence[str], own: Sequence[Family]) -> tuple[Config, Family]:
    """How a policy file is played: on `tasks` or its own games, under the rules that it names."""
    tasks = [task_for(policy.spec, task, own) for task in tasks or policy.origin.tasks]
    if not tasks:
        raise InputError("this policy file names no game: give it --tasks, such as atari/pong")
    family = family_for(policy.spec, tasks, own)
    rules = {name: value for name, value in policy.origin.env.items() if name != "backend"}
    config = base_preset(policy.spec.family).override(tasks=tasks, env=rules)
    config = (
        config.override(env={"backend": "ale"}) if config.env.fire == "before-noops" else config
    )
    return config, family
