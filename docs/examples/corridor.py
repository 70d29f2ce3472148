"""A Gymnasium env of your own, in two variants, and two of Gymnasium's that differ in shape."""

import gymnasium as gym
import numpy as np

import grim_jax


class Corridor(gym.Env):
    """Reach the goal, at the end that a lamp shows, for 1. Any other step costs 0.05."""

    observation_space = gym.spaces.MultiBinary(11)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, goal):
        self.goal = goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(2, 7))
        return self.observe(), {}

    def step(self, action):
        self.place += 1 if action else -1
        reward = 1.0 if self.place == self.goal else -0.05
        return self.observe(), reward, self.place in (0, 8), False, {}

    def observe(self):
        return np.int8([*(np.arange(9) == self.place), self.goal == 0, self.goal == 8])


corridor = grim_jax.gymnasium_family(
    "corridor", {"left": lambda: Corridor(goal=0), "right": lambda: Corridor(goal=8)}
)
control = grim_jax.gymnasium_family(
    "control",
    {"cartpole": lambda: gym.make("CartPole-v1"), "acrobot": lambda: gym.make("Acrobot-v1")},
)
