"""Draw states from the memory of `zoo:ten-games`, beside real ones that the agent meets.

Usage: python -m experiments.ten_games.states. Red, green and blue are a state's three newest
frames, so whatever moves is coloured.
"""

from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np

import grim_jax
from grim_jax.figures.style import game_title
from grim_jax.generators.frames import Frames, Shelf
from grim_jax.storage.agents import read_agent

NAME, EACH = "zoo:ten-games", 4


def main() -> None:
    policy, agent = grim_jax.load_policy(NAME), read_agent(NAME).agent
    config, games = grim_jax.preset("atari10"), len(agent.tasks)
    shelf = Shelf(Frames(config.tiles, config.generator.states))
    weights = jax.device_put(agent.memories["generator"][1])
    drawn = shelf.sample(weights, jax.random.key(0), EACH * games, policy.spec)
    figure, axes = plt.subplots(games, 2, figsize=(9, 11.2), layout="constrained")
    for i, task in enumerate(agent.tasks):
        real = grim_jax.collect_states(policy, task, EACH)
        for ax, states in zip(axes[i], (real, drawn[i::games]), strict=True):
            ax.imshow(np.hstack(states)[..., -3:], interpolation="nearest")
            ax.set(xticks=[], yticks=[])
        axes[i, 0].set_ylabel(game_title(task), size=9)
    axes[0, 0].set_title("real")
    axes[0, 1].set_title("generated, after all ten games")
    figure.savefig(Path(__file__).with_name("states.png"), dpi=160)


if __name__ == "__main__":
    main()
