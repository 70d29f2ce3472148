"""Which games the LTM is scored on while it learns one, and over how many episodes."""

from collections.abc import Callable

from grim_jax import frozen
from grim_jax.config.schema import Config
from grim_jax.engine.scoring import Scores
from grim_jax.engine.work import Work
from grim_jax.policy import Policy
from grim_jax.storage.records import Role

SETTINGS = "boundary_episodes", "unseen"
"""Those of `eval` that only the LTM's stages read."""


def identity(config: Config) -> dict[str, object]:
    changed = frozen.changed(config.eval, "eval")
    return {name: changed[name] for name in SETTINGS if name in changed}


def scores(work: Work, policy_for: Callable[[str], Policy], step: int, ended: bool) -> Scores:
    """`policy_for` gives the LTM that plays a game. `ended` is for the weights that are kept."""
    c, found = work.config, [[] for _ in work.seeds]  # type: ignore[var-annotated]
    unseen = [task for task in c.tasks if task not in work.tasks and c.eval.unseen]
    last = work.turn == c.cycles * len(c.tasks)
    # The previous stage ended by playing these very weights, in the same episodes.
    before = work.records(Role.PREVIOUS_LTM) if not step and work.turn > 1 else []
    known = [{score.eval_task: score for score in record.scores} for record in before]
    for task in [*work.tasks, *unseen]:
        if known and all(task in each for each in known):
            new = [[each[task]._replace(step=0)] for each in known]
        else:
            episodes = 0 if ended and last else min(c.eval.boundary_episodes, c.eval.episodes)
            new = work.score(policy_for(task), step, [task], episodes)
        found = [a + b for a, b in zip(found, new, strict=True)]
    return found
