"""Train teachers with the `atari-teacher` preset, put them in the package's zoo, and score them.

The scores in plain Gymnasium need `pip install opencv-python-headless`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import grim_jax
from experiments.policies.check import in_gymnasium
from grim_jax import settings, zoo
from grim_jax.engine.compiling import keep_freed_memory
from grim_jax.policy import Origin

HERE = Path(__file__).parent


def trained(game: str, runs: Path) -> tuple[grim_jax.Policy, grim_jax.Tables]:
    run = grim_jax.run(grim_jax.preset("atari-teacher", tasks=[game]), runs / game)
    return run.teacher(game, 0), run.tables


def adopted(game: str) -> tuple[grim_jax.Policy, grim_jax.Tables]:
    """A teacher of `experiments/policies`, which has a config of its own."""
    folder = HERE.parent / f"{game}_teacher"
    config = grim_jax.preset(folder / "config.toml", env={"fire": "after-noops"})
    policy = grim_jax.load_policy(HERE.parent / f"policies/teacher-{game}.npz")
    origin = Origin(config.tasks, settings.values(config.env))
    return policy.with_origin(origin), grim_jax.load_tables(folder)


def measured(game: str, tables: grim_jax.Tables) -> dict[str, object]:
    policy = grim_jax.load_policy(f"zoo:{game}")
    random, full = tables.scores.drop_duplicates("stage", keep="last").iloc
    half = grim_jax.evaluate(policy).iloc[0]
    sticky = grim_jax.evaluate(policy, env={"sticky_actions": 0.25}).iloc[0]
    plain = in_gymnasium(policy, game)
    root = np.sqrt(len(plain) - 1)
    return {
        "game": game,
        "steps": full["step"],
        "fire": policy.origin.env["fire"],
        "score": half["mean_return"],
        "score_error": half["standard_error"],
        "float32": full["mean_return"],
        "float32_error": full["std_return"] / root,
        "sticky": sticky["mean_return"],
        "sticky_error": sticky["standard_error"],
        "gymnasium": plain.mean(),
        "gymnasium_error": plain.std() / root,
        "random": random["mean_return"],
    }


def update(path: Path, rows: pd.DataFrame, column: str) -> None:
    """Put one game's rows in the place of any that it had."""
    if path.exists():
        before = pd.read_csv(path)
        rows = pd.concat([before[~before[column].isin(rows[column])], rows])
    rows.sort_values(column, kind="stable").round(2).to_csv(path, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="+", help="Such as krull.")
    parser.add_argument("--runs", type=Path, default=Path("runs/zoo"), help="For the run folders.")
    parser.add_argument("--adopt", action="store_true", help="Pong or Boxing: do not train.")
    arguments = parser.parse_args()
    keep_freed_memory()
    for game in arguments.games:
        policy, tables = adopted(game) if arguments.adopt else trained(game, arguments.runs)
        policy.save(zoo.FOLDER / f"{game}.npz", half=True)
        update(HERE / "training.csv", tables.training.query("metric == 'return'"), "train_task")
        update(zoo.FOLDER / "scores.csv", pd.DataFrame([measured(game, tables)]), "game")


if __name__ == "__main__":
    main()
