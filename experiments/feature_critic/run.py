"""Does the feature critic help on Pong then Boxing, and what can a student learn from each GAN?

Usage: python -m experiments.feature_critic.run OUT. Repeating the command goes on: it skips
each part whose tables lie beside this file. Delete those to run afresh.
"""

import shutil
import sys
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import pandas as pd

import grim_jax
from experiments import side_by_side
from experiments.feature_critic.balls import ball_shares
from grim_jax.config.schema import Config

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
TRIALS = {  # grim's own trial has the paper's beta, and repr's has about as many seconds as grim.
    "grim": [*SHARED, {"generator.beta": 1000}],
    "repr": [*SHARED, {"generator.steps": 2 * CONFIG.generator.steps}],
}

Variants = dict[str, dict[str, Any]]


def configured(seeds: Any, variants: Variants) -> Config:
    return CONFIG.override(seeds=list(seeds), methods=list(variants), variants=variants)


def tuned(out: Path, pool: Executor) -> Variants:
    """Each method's trial with the best mean `retained`."""
    variants = {
        f"{base}-{i}": {"base": base, **trial}
        for base, trials in TRIALS.items()
        for i, trial in enumerate(trials, 1)
    }
    if not (trials := HERE / "tuning.csv").exists():
        config = configured(TUNING_SEEDS, variants).override(eval={"episodes": 16})
        shutil.copy(side_by_side.run(config, out, pool).path / "summary.csv", trials)
    means = pd.read_csv(trials).groupby("method")["retained"].mean()
    return {base: variants[means.filter(like=base).idxmax()] for base in TRIALS}


def balls(run: grim_jax.Run, methods: Any) -> pd.DataFrame:
    rows, pong = [], run.tasks[0]
    for seed in run.seeds:
        states = {"real": grim_jax.collect_states(run.teacher(pong, seed), pong, STATES, seed)}
        for method in methods:
            states[method] = run.generator(method, seed).sample(jax.random.key(seed), STATES)
        rows += [{"source": name, "seed": seed, **ball_shares(x)} for name, x in states.items()]
    return pd.DataFrame(rows)


def keep(run: grim_jax.Run, files: list[str], generators: Any) -> None:
    (folder := HERE / run.path.name).mkdir(exist_ok=True)
    for file in files:
        shutil.copy(run.path / file, folder)
    with side_by_side.PLAYING:
        balls(run, generators).to_csv(folder / "balls.csv", index=False)


def compare(out: Path, pool: Executor, best: Variants) -> None:
    rivals = {f"{base}-tuned": variant for base, variant in best.items()}
    rivals["grim-untrained"] = best["grim"] | {"generator.feature_network": "untrained"}
    run = side_by_side.run(configured(SEEDS, rivals), out, pool)
    keep(run, ["scores.csv", "stages.csv", "summary.csv"], rivals)


def students(out: Path, pool: Executor, best: Variants) -> None:
    """The paper's figure 3. With raw targets, the feature critic sees the teacher that labels."""
    variants: Variants = {"tiles": {"base": "grim-plus", "ltm.targets": "raw"}}
    for times in UPDATES:
        steps = times * CONFIG.generator.steps
        variants |= {f"{k}-{steps}": v | {"generator.steps": steps} for k, v in best.items()}
    config = configured(STUDENT_SEEDS, variants | {"stored": {"base": "real"}})
    config = config.override(until="scratch", ltm={"targets": "raw"}, scratch={"labels": "teacher"})
    keep(
        side_by_side.run(config, out, pool),
        ["stages.csv", "scratch.csv", "figures/states-1.png"],
        variants,
    )


def main(out: Path) -> None:
    with side_by_side.workers() as pool, ThreadPoolExecutor() as threads:
        best = tuned(out / "tuning", pool)
        parts = [p for p in (compare, students) if not (HERE / p.__name__ / "balls.csv").exists()]
        list(threads.map(lambda part: part(out / part.__name__, pool, best), parts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
