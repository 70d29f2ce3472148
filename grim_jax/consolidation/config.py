"""The settings of the long-term memory. Defaults are the paper's protocol."""

from dataclasses import dataclass
from typing import Literal

from grim_jax.agents.config import LearnerConfig
from grim_jax.settings import setting


@dataclass(frozen=True)
class LTMConfig(LearnerConfig):
    """The one network that holds every game."""

    alpha: float | tuple[float, ...] = setting(
        0.55,
        "The weight of the new game in the loss, or one weight per game. Rehearsal gets the rest.",
        low=0,
        high=1,
    )
    targets: Literal["raw", "standard", "advantage"] = setting(
        "standard", "How the teacher's Q-values are normalised."
    )
    normalisation_states: int = setting(32_000, "Teacher's states that give the statistics.")
    pool_size: int = setting(250_000, "Pseudo-states, drawn and labelled once per task.")
    epsilon: float = setting(0.1, "The chance of a random action in training.", low=0, high=1)
    equal_shares: bool = setting(
        False, "Whether the new game gets 1 / games seen of the loss and the batch, not alpha."
    )
    least_share: float = setting(
        0.0, "equal_shares: the least part of the batch that the new game gets.", low=0, high=0.5
    )
    least_weight: float = setting(
        0.0, "equal_shares: the least weight that the new game has in the loss.", low=0, high=0.5
    )
    guidance: float = setting(
        0.0,
        "The part of the stage over which the chance that the teacher acts falls from 1 to 0.",
        low=0,
        high=1,
    )
    loss: Literal["squared", "kl"] = setting(
        "squared", "The error of each output, or the divergence between their softmaxes."
    )
    temperature: float = setting(0.5, "kl: the softmax's temperature, on the targets' scale.")

    @property
    def pseudo_states(self) -> int:
        """How many are drawn: at most a batch per update."""
        return min(self.pool_size, self.steps // self.update_period * self.batch_size)


@dataclass(frozen=True)
class EWCConfig:
    """The penalty of `ewc` and `online-ewc`: lambda / 2 x Fisher x (weight - its anchor)^2."""

    strength: float = setting(300.0, "Lambda, for ewc.")
    online_strength: float = setting(75.0, "Lambda, for online-ewc.")
    decay: float = setting(0.99, "online-ewc: the share of the Fisher kept per game.", high=1)
    states: int = setting(3200, "States that give the Fisher, with one gradient each.")


@dataclass(frozen=True)
class RegulariserConfig:
    """A regulariser of your own."""

    states: int = setting(16_000, "States that the LTM collects, for `context.sample` to draw on.")


@dataclass(frozen=True)
class ScratchConfig:
    """The from-scratch test. Its student otherwise takes the `ltm` settings."""

    labels: Literal["ltm", "teacher"] = setting(
        "ltm", "Who labels the first game's pseudo-states. After later games, the LTM does."
    )
