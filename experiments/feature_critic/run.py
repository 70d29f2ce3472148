"""Does the feature critic help on Pong then Boxing, and what can a student learn from each GAN?

Usage: python -m experiments.feature_critic.run OUT. Each part runs in turns, and adds each turn's
rows to its tables beside this file. Repeating the command goes on, even if OUT is lost. Delete
those tables to run afresh.
"""

import sys
from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import Any

import jax
import matplotlib.image
import numpy as np
import pandas as pd

import grim_jax
from experiments import side_by_side
from experiments.feature_critic.balls import ball_shares
from grim_jax.config.schema import Config
from grim_jax.files import replace_file

HERE = Path(__file__).parent
CONFIG = grim_jax.preset(
    "atari-cpu", teachers=["zoo"], eval={"episodes": 30, "boundary_episodes": 3}
)
SEEDS, TUNING_SEEDS, STUDENT_SEEDS, STATES = range(1, 6), [100], [1], 2000
UPDATES = (1, 3, 10)
"""How long the students' GANs train, as multiples of the preset's updates."""
SHARED = [
    {},
    {"generator.learning_rate": 1e-3},
    {"generator.learning_rate": 4e-3},
    {"generator.penalty": 10},
    {"ltm.alpha": 0.03},
]
FASTER = {"generator.learning_rate": 8e-3}
"""Without it, repr's best rate lies at the edge of those tried."""
TRIALS = {  # grim's own trial has the paper's beta, and repr's has about as many seconds as grim.
    "grim": [*SHARED, {"generator.beta": 1000}, FASTER],
    "repr": [*SHARED, {"generator.steps": 2 * CONFIG.generator.steps}, FASTER],
}

Variants = dict[str, dict[str, Any]]


def configured(seeds: Iterable[int], variants: Variants) -> Config:
    return CONFIG.override(seeds=list(seeds), methods=list(variants), variants=variants)


def one_for_each_core(variants: Variants) -> list[Variants]:
    return [dict(some) for some in batched(variants.items(), side_by_side.CORES)]


def take_turn(config: Config, out: Path, pool: Executor, table: str) -> None:
    """Run `config`, unless the part's `table`, which is written last, has all its rows."""
    folder = HERE / out.name
    if (folder / table).exists():
        done = of_turn(config, folder / table).groupby(["method", "seed"])
        if done.ngroups == len(config.methods) * len(config.seeds):
            return
    run = side_by_side.run(config, out, pool)
    folder.mkdir(exist_ok=True)
    with side_by_side.PLAYING:
        add(folder / "balls.csv", balls(run, config, folder))
    for name in "stages.csv", table:
        add(folder / name, of_turn(config, run.path / name))


def of_turn(config: Config, table: Path) -> pd.DataFrame:
    rows = pd.read_csv(table)
    return rows[rows["method"].isin(config.methods) & rows["seed"].isin(config.seeds)]


def add(table: Path, rows: pd.DataFrame) -> None:
    """New rows replace any that the table has for their method and seed."""
    rows = rows.set_index(["method", "seed"])
    if table.exists():
        before = pd.read_csv(table, index_col=["method", "seed"])
        rows = pd.concat([before[~before.index.isin(rows.index)], rows])
    replace_file(table, rows.to_csv())


def balls(run: grim_jax.Run, config: Config, folder: Path) -> pd.DataFrame:
    """Count the balls in the teacher's states and each generator's. Picture those of seed 1."""
    rows, pong = [], run.tasks[0]
    for seed in config.seeds:
        states = {"real": grim_jax.collect_states(run.teacher(pong, seed), pong, STATES, seed)}
        for method in config.methods:
            if method != "stored":
                states[method] = run.generator(method, seed).sample(jax.random.key(seed), STATES)
        for name, x in states.items():
            rows.append({"method": name, "seed": seed, **ball_shares(x)})
            if seed == 1:
                strip = np.hstack(np.asarray(x)[:: STATES // 8, ..., -1])
                matplotlib.image.imsave(folder / f"{name}.png", strip, 0, 255, "gray")
    return pd.DataFrame(rows)


def tuned(out: Path, pool: Executor) -> Variants:
    """Each method's trial with the best mean `retained`."""
    variants = {
        f"{base}-{i}": {"base": base, **trial}
        for i, trials in enumerate(zip(*TRIALS.values(), strict=True), 1)
        for base, trial in zip(TRIALS, trials, strict=True)
    }
    for some in one_for_each_core(variants):
        config = configured(TUNING_SEEDS, some).override(eval={"episodes": 16})
        take_turn(config, out, pool, "summary.csv")
    means = pd.read_csv(HERE / out.name / "summary.csv").groupby("method")["retained"].mean()
    return {base: variants[means.filter(like=base).idxmax()] for base in TRIALS}


def compare(out: Path, pool: Executor, best: Variants) -> None:
    rivals = {f"{base}-tuned": variant for base, variant in best.items()}
    rivals["grim-untrained"] = best["grim"] | {"generator.feature_network": "untrained"}
    for seeds in batched(SEEDS, max(side_by_side.CORES // len(rivals), 1)):
        take_turn(configured(seeds, rivals), out, pool, "summary.csv")


def students(out: Path, pool: Executor, best: Variants) -> None:
    """The paper's figure 3. With raw targets, the feature critic sees the teacher that labels."""
    variants: Variants = {
        "stored": {"base": "real"},
        "tiles": {"base": "grim-plus", "ltm.targets": "raw"},
    }
    for times in UPDATES:
        steps = times * CONFIG.generator.steps
        variants |= {f"{k}-{steps}": v | {"generator.steps": steps} for k, v in best.items()}
    for some in one_for_each_core(variants):
        config = configured(STUDENT_SEEDS, some).override(
            until="scratch", ltm={"targets": "raw"}, scratch={"labels": "teacher"}
        )
        take_turn(config, out, pool, "scratch.csv")


def main(out: Path) -> None:
    with side_by_side.workers() as pool, ThreadPoolExecutor() as threads:
        best = tuned(out / "tuning", pool)
        list(threads.map(lambda part: part(out / part.__name__, pool, best), [compare, students]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
