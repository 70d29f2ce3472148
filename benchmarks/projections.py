"""What the `paper` preset would cost: its time from the rates in results/, and its memory.

Memory is counted from the arrays' shapes. Nothing here is trained.
"""

import pandas as pd

import grim_jax
from benchmarks.run import RESULTS
from grim_jax.pipeline.footprint import bytes_by_setting
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan

PAPER = grim_jax.preset("paper")
EPISODE = 2000
"""Assumed steps in an evaluation episode. Boxing's last about 1,800."""


def hours(games: int) -> pd.DataFrame:
    """One seed of `grim`. Every LTM is costed as one that rehearses, and collecting as playing."""
    table = pd.concat(
        pd.read_csv(RESULTS / f"{name}.csv") for name in ("dqn", "pytorch", "atari", "paper")
    )
    first = table[table["who"].isin(["ours", "1 seed"])].drop_duplicates(["case", "round"])
    rates = first.groupby("case")["steps_per_second"].median()
    teacher, ltm, generator = PAPER.teacher, PAPER.ltm, PAPER.generator
    scorings = games * (1 + teacher.steps // teacher.eval_period)
    scorings += games * (games + 1) // 2 * (1 + ltm.steps // ltm.eval_period)
    collected = games * ltm.normalisation_states + (games - 1) * generator.states
    steps = {
        "Pong DQN": games * teacher.steps,
        "Pong LTM": games * ltm.steps,
        "Atari GAN": (games - 1) * generator.steps,
        "Atari pool": (games - 1) * ltm.pool_size + (games - 2) * generator.pool_size,
        "Pong evaluation": scorings * PAPER.eval.episodes * EPISODE + collected,
    }
    rows = pd.DataFrame({"steps": steps}).assign(steps_per_second=rates)
    rows["hours"] = rows["steps"] / rows["steps_per_second"] / 3600
    rows.loc["all", "hours"] = rows["hours"].sum()
    return rows


def gigabytes() -> pd.DataFrame:
    """Each stage's large arrays, per seed. From the third game on, only `real` needs more."""
    config = PAPER.override(tasks=[*PAPER.tasks, "atari/road_runner"])
    rows = [
        (method, node.kind, len(node.tasks), sum(bytes_by_setting(node).values()) / 1e9)
        for method in config.methods
        for node in plan(MethodTable(config, {}).recipe(method))
    ]
    table = pd.DataFrame(rows, columns=["method", "stage", "game", "gb"])
    return table.pivot_table("gb", ["stage", "game"], "method", sort=False)


if __name__ == "__main__":
    for title, table in ("2 games", hours(2)), ("57 games", hours(57)), ("GB", gigabytes()):
        print(title, table.to_string(float_format="{:,.2f}".format, na_rep=""), "", sep="\n")
