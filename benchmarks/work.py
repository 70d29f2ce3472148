"""The settings of the work that is timed."""

import grim_jax

PAPER = grim_jax.preset("paper").override(
    teacher={"learning_starts": 0, "epsilon_steps": 1, "replay_size": 20_000},
    ltm={"replay_size": 4000, "pool_size": 4000},
    generator={"states": 1000},
)
QUICKSTART = grim_jax.preset("quickstart")
AS_REJAX = QUICKSTART.override(
    env={"sticky_actions": 0, "time_limit": 1000},
    teacher={
        "algorithm": "dqn",
        "steps": 96_000,
        "envs": 32,
        "update_period": 32,
        "replay_size": 10_000,
        "batch_size": 64,
        "optimiser": "adam",
        "schedule": "constant",
        "epsilon_steps": 24_000,
        "network": {"channels": [], "kernels": [], "strides": [], "hidden": [64, 64]},
        "network.layer_norm": "none",
    },
    eval={"epsilon": 0.005, "max_steps": 1000},
)
"""rejax's own network, game rules and evaluation. Its sampling slows as the replay grows."""
SLIM = grim_jax.preset("atari-cpu").override(
    ltm={"steps": 64_000},
    generator={"states": 1000, "steps": 12_000, "background": True, "sparse": False},
)
CONFIGS = {"atari": PAPER, "slim": SLIM, "minatar": QUICKSTART, "rejax": AS_REJAX}
