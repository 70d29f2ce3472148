"""The rules under which games are played."""

from dataclasses import dataclass
from typing import Literal

from grim_jax.settings import setting


@dataclass(frozen=True)
class EnvConfig:
    """The protocol. It comes from here alone, never from the spelling of a game's name."""

    backend: Literal["auto", "envpool", "ale"] = setting(
        "auto", "The Atari emulator. auto takes envpool if it is installed, else ale-py."
    )
    sticky_actions: float = setting(
        0.0, "The chance that the previous action is repeated, per frame.", low=0, high=1
    )
    noop_max: int = setting(30, "The most no-op frames that start an Atari game.", high=1000)
    life_loss: bool = setting(
        False, "Whether teachers treat a lost Atari life as an ending. Scores span all lives."
    )
    time_limit: int = setting(
        27_000, "Steps after which a game in training is cut short.", high=100_000_000
    )
    fire: Literal["auto", "after-noops", "before-noops", "never"] = setting(
        "auto",
        "When FIRE is pressed to start an Atari game. before-noops needs the ale back end. "
        "auto takes the run folder's rule, and in a new folder after-noops.",
    )
    fire_after_life_loss: bool = setting(
        False, "Whether FIRE is pressed after each lost Atari life, as imported teachers expect."
    )

    @property
    def emulators_fire(self) -> Literal["after-noops", "before-noops"]:
        """When the emulator itself presses FIRE. Runs from before `fire` was a setting did so."""
        return "before-noops" if self.backend == "ale" else "after-noops"
