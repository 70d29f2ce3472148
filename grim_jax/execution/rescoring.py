"""Score a run's stored weights again, under the same protocol or another."""

from collections.abc import Callable, Mapping
from typing import Any

from grim_jax.engine.scoring import score
from grim_jax.engine.training import stack
from grim_jax.errors import InputError
from grim_jax.storage.folder import Finished, Folder
from grim_jax.storage.store import Score


def rescore(
    folder: Folder, changes: Mapping[str, Any], tell: Callable[[str], None]
) -> list[Finished]:
    """Every finished stage that has scores, with new ones for the weights that it kept."""
    stages = [stage for stage in folder.finished() if stage.record.scores]
    if not stages:
        raise InputError(f"{folder.path} has no finished stage yet")
    scores: dict[tuple[str, int], list[Score]] = {}
    for key in dict.fromkeys(stage.key for stage in stages):
        batch = list({stage.seed: stage for stage in stages if stage.key == key}.values())
        stage, seeds = batch[0], [stage.seed for stage in batch]
        config = folder.method_config(stage.method).override(changes)
        tasks = list(dict.fromkeys(old.eval_task for old in stage.record.scores))
        tell(
            f"{stage.kind} {stage.task}" + f" ({stage.method})" * (stage.kind in ("ltm", "scratch"))
        )
        policy = None if stage.kind == "random" else stack(map(folder.policy, batch))
        found = score(config, tasks, seeds, policy, stage.record.steps)
        scores |= {(key, seed): mine for seed, mine in zip(seeds, found, strict=True)}
    return [s._replace(record=s.record._replace(scores=scores[s.key, s.seed])) for s in stages]
