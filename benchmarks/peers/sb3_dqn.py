"""The paper's DQN on Pong in Stable-Baselines3. Usage: N

Beyond its defaults it gets 4 envs, so that it acts in batches as we do, and channels-last weights.
"""

import sys

import ale_py
import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from benchmarks.worker import serve


def main(steps: int) -> None:
    gymnasium.register_envs(ale_py)
    env = make_atari_env("PongNoFrameskip-v4", 4, 0, env_kwargs={"full_action_space": True})
    rmsprop = {"alpha": 0.99, "eps": 1e-6, "foreach": True}
    model = DQN(
        "CnnPolicy",
        VecFrameStack(env, 4),
        learning_rate=2.5e-4,
        buffer_size=20_000,
        learning_starts=200,
        batch_size=32,
        train_freq=1,  # A step of the 4 envs, so one update per 4 steps.
        target_update_interval=5000,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        policy_kwargs={"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": rmsprop},
        device="cpu",
    )
    model.policy.to(memory_format=torch.channels_last)
    model.learn(300)
    serve(lambda: model.learn(steps, reset_num_timesteps=False), steps)


if __name__ == "__main__":
    main(int(sys.argv[1]))
