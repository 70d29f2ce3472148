"""Write the Boxing teacher with its Q-values enlarged to the paper's multiple of Pong's.

It plays exactly as before. Usage: python -m experiments.figures.enlarge OUT.npz
"""

import sys
from pathlib import Path

import jax

import grim_jax

POLICIES = Path(__file__).parents[1] / "policies"
RATIO = 18 / 2
"""The paper's mean Q-values on Boxing and on Pong."""


def teacher(game: str) -> tuple[grim_jax.Policy, float]:
    """The shipped teacher, and its mean Q-value on its own states."""
    policy = grim_jax.load_policy(POLICIES / f"teacher-{game}.npz")
    mean = float(policy(grim_jax.collect_states(policy, game, 2000)).mean())
    print(f"{game}: mean Q {mean:.2f}")
    return policy, mean


def main(out: str) -> None:
    (_, on_pong), (boxing, on_boxing) = teacher("pong"), teacher("boxing")
    factor = RATIO * on_pong / on_boxing
    head = jax.tree.map(lambda w: factor * w, boxing.params["head"])
    boxing.replace(params={**boxing.params, "head": head}).save(out)


if __name__ == "__main__":
    main(sys.argv[1])
