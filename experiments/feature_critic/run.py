"""Does the feature critic help on Pong then Boxing, and what can a student learn from each GAN?

Usage: python -m experiments.feature_critic.run OUT. Repeating the command goes on.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import jax
import pandas as pd

import grim_jax
from experiments.feature_critic.balls import ball_shares

HERE = Path(__file__).parent
CONFIG = grim_jax.preset("atari-cpu", teachers=["zoo"], eval={"episodes": 30})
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


def run(out: Path, seeds: Any, variants: Variants, **changes: Any) -> grim_jax.Run:
    config = CONFIG.override(seeds=list(seeds), methods=list(variants), variants=variants)
    return grim_jax.run(config.override(**changes), out)


def tuned(out: Path) -> Variants:
    """Each method's trial with the best mean `retained`."""
    variants = {
        f"{base}-{i}": {"base": base, **trial}
        for base, trials in TRIALS.items()
        for i, trial in enumerate(trials, 1)
    }
    trials = run(out, TUNING_SEEDS, variants)
    shutil.copy(trials.path / "summary.csv", HERE / "tuning.csv")
    means = trials.summary.groupby("method")["retained"].mean()
    return {base: variants[means.filter(like=base).idxmax()] for base in TRIALS}


def balls(reported: grim_jax.Run) -> pd.DataFrame:
    rows, pong = [], reported.tasks[0]
    for seed in reported.seeds:
        states = {"real": grim_jax.collect_states(reported.teacher(pong, seed), pong, STATES, seed)}
        for method in reported.methods:
            states[method] = reported.generator(method, seed).sample(jax.random.key(seed), STATES)
        rows += [{"source": name, "seed": seed, **ball_shares(x)} for name, x in states.items()]
    return pd.DataFrame(rows)


def students(out: Path, best: Variants) -> None:
    """The paper's figure 3: one student and one teacher's labels, on states from each source."""
    variants: Variants = {
        "stored": {"base": "real"},
        "tiles": {"base": "grim-plus", "ltm.targets": "raw"},
    }
    for times in UPDATES:
        steps = times * CONFIG.generator.steps
        variants |= {f"{k}-{steps}": v | {"generator.steps": steps} for k, v in best.items()}
    changes = {"until": "scratch", "ltm": {"targets": "raw"}, "scratch": {"labels": "teacher"}}
    taught = run(out, STUDENT_SEEDS, variants, **changes)
    shutil.copy(taught.path / "scratch.csv", HERE / "students.csv")
    shutil.copy(taught.path / "stages.csv", HERE / "student_stages.csv")


def main(out: Path) -> None:
    best = tuned(out / "tuning")
    rivals = {f"{base}-tuned": variant for base, variant in best.items()}
    rivals["grim-untrained"] = best["grim"] | {"generator.feature_network": "untrained"}
    reported = run(out / "run", SEEDS, rivals)
    for table in ("scores.csv", "stages.csv", "summary.csv"):
        shutil.copy(reported.path / table, HERE)
    balls(reported).to_csv(HERE / "balls.csv", index=False)
    students(out / "students", best)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
