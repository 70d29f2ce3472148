"""The settings of teachers and of evaluation. Defaults are the paper's protocol."""

from dataclasses import dataclass
from typing import Literal

from grim_jax.networks.config import NetworkConfig
from grim_jax.settings import Traced, setting


@dataclass(frozen=True)
class LearnerConfig(Traced):
    """What a teacher and the LTM have in common."""

    steps: int = setting(20_000_000, "Agent steps per task and seed. An Atari step is 4 frames.")
    window: int = setting(250_000, "Steps per window. The best window's final weights are kept.")
    eval_period: int = setting(1_000_000, "Steps between evaluations. One always ends the stage.")
    envs: int = setting(4, "Games played side by side, per seed.", high=65_536)
    batch_size: int = setting(32, "States per update.")
    replay_size: int = setting(200_000, "Steps that the replay holds. PQN has none.")
    update_period: int = setting(4, "Steps per update. PQN does not use it.")
    optimiser: Literal["rmsprop", "adam", "radam", "soap"] = setting(
        "rmsprop", "The optimiser. soap learns Atari games in the fewest steps."
    )
    learning_rate: float = setting(2.5e-4, "The learning rate at the start.")
    schedule: Literal["constant", "linear", "cosine"] = setting(
        "constant", "How the learning rate falls to 0 over the stage, if it does."
    )
    rmsprop_decay: float = setting(0.99, "The decay of RMSProp's mean square.", high=1)
    rmsprop_eps: float = setting(1e-6, "The constant inside RMSProp's root.")
    rmsprop_start: float = setting(
        1.0, "RMSProp's first mean square: 1 as in TensorFlow 1, or 0 as in optax.", low=0
    )
    max_gradient_norm: float = setting(10.0, "Longer gradients are scaled down to this norm.")
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "That of the hidden layers' products in an update. Weights stay float32."
    )
    network: NetworkConfig = NetworkConfig()


@dataclass(frozen=True)
class TeacherConfig(LearnerConfig):
    """The short-term memory, which learns one game by reinforcement."""

    algorithm: Literal["dqn", "pqn"] = setting("dqn", "The paper's DQN, or the faster PQN.")
    discount: float = setting(0.99, "The discount per step.", low=0, high=1)
    clip_rewards: bool = setting(True, "Whether to learn from rewards clipped to [-1, 1].")
    final_epsilon: float = setting(0.1, "Exploration falls from 1 to this.", low=0, high=1)
    epsilon_steps: int = setting(1_000_000, "Steps over which exploration falls.")
    learning_starts: int = setting(50_000, "DQN: steps before the first update.", low=0)
    target_period: int = setting(5_000, "DQN: steps between copies to the target network.")
    rollout: int = setting(32, "PQN: steps of each env between rounds of updates.")
    epochs: int = setting(2, "PQN: passes over each rollout.")
    trace: float = setting(0.65, "PQN: the lambda of Q(lambda).", low=0, high=1)
    dueling: bool = setting(
        False, "Whether to learn a state's value, and an advantage for each distinct action alone."
    )


@dataclass(frozen=True)
class EvalConfig(Traced):
    """The one protocol that scores random play, teachers and the LTM."""

    episodes: int = setting(30, "Episodes per game, seed and evaluation.", high=10_000)
    max_steps: int = setting(
        27_000, "Steps after which an episode is cut short. It still counts.", high=100_000_000
    )
    epsilon: float = setting(0.05, "The chance of a random action.", low=0, high=1)
    boundary_episodes: int = setting(
        0,
        "Fewer episodes for the LTM, except at the end of the run. 0 is no fewer.",
        low=0,
        high=10_000,
    )
    unseen: bool = setting(False, "Whether the LTM is also scored on games that it has not met.")


@dataclass(frozen=True)
class BaselineConfig:
    """finetune, clear, packnet and progress-compress. The rest comes from `teacher`."""

    steps: int = setting(
        0, "Steps of reinforcement per game. 0 matches teacher.steps + ltm.steps in all.", low=0
    )
    learning_rate: float = setting(0.0, "The learning rate. 0 takes the teacher's.", low=0)
    reservoir: int = setting(20_000, "clear: the transitions that it stores, over all games.")
    cloning: float = setting(1.0, "clear: the weight of keeping to the stored Q-values.", low=0)
    policy_cloning: float = setting(0.0, "clear: the same for the stored choice of action.", low=0)
    replay_weight: float = setting(1.0, "clear: the weight of stored transitions' TD loss.", low=0)
    prune: float = setting(0.75, "packnet: the share of free weights left to later games.", high=1)
    retrain: float = setting(0.3, "packnet: the share of the steps that follow pruning.", high=1)
