"""Score the shipped policies here, and in plain Gymnasium with its standard Atari wrappers.

Usage: python -m experiments.policies.check [POLICY ...]. Those wrappers need
`pip install opencv-python-headless`. Each score is 30 whole games at epsilon 0.05.
"""

import sys
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import pandas as pd

import grim_jax
from grim_jax.engine.compiling import keep_freed_memory

HERE = Path(__file__).parent
GAMES = {"teacher-pong": ["pong"], "teacher-boxing": ["boxing"]}
GAMES |= {name: ["pong", "boxing"] for name in ("grim", "grim-plus")}
PAPER = grim_jax.preset("paper")


def wrapped(game: str) -> gym.Env:
    gym.register_envs(ale_py)
    name = f"ALE/{game.title().replace('_', '')}-v5"
    env = gym.make(name, frameskip=1, repeat_action_probability=0, full_action_space=True)
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 4)


def in_gymnasium(policy: grim_jax.Policy, game: str) -> np.ndarray:
    env, random, returns = wrapped(game), np.random.default_rng(0), np.zeros(PAPER.eval.episodes)
    for episode in range(len(returns)):
        (frames, _), over = env.reset(seed=episode), False
        while not over:
            action = np.asarray(policy(np.moveaxis(frames, 0, -1)[None])).argmax()
            if random.random() < PAPER.eval.epsilon:
                action = random.integers(18)
            frames, reward, ended, cut, _ = env.step(action)
            returns[episode] += reward
            over = ended or cut
    return returns


def main(names: list[str]) -> None:
    keep_freed_memory()
    path, rows = HERE / "scores.csv", []
    for name in names:
        policy = grim_jax.load_policy(HERE / f"{name}.npz")
        for game in GAMES[name]:
            ours = grim_jax.evaluate(policy, tasks=[game]).iloc[0]
            theirs = in_gymnasium(policy, game)
            rows.append(
                [name, game, ours.mean_return, ours.std_return, theirs.mean(), theirs.std()]
            )
    columns = ["policy", "game", "ours", "ours_std", "gymnasium", "gymnasium_std"]
    table = pd.DataFrame(rows, columns=columns).round(2)
    if path.exists():
        table = pd.concat([pd.read_csv(path), table]).drop_duplicates(columns[:2], keep="last")
    table.to_csv(path, index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main(sys.argv[1:] or list(GAMES))
