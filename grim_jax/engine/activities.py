"""The things that a stage does. Each has its own random numbers, and a name in the progress bar."""

from typing import NamedTuple


class Activity(NamedTuple):
    salt: str
    """Hashed with the seed. Changing one changes every stored result, so none ever changes."""
    label: str = ""
    """Shown after the stage's name. Empty for its main work."""


TEACHER = Activity("teacher {task}")
TWIN = Activity("twin {task}")
LTM = Activity("ltm {task}")
STUDENT = Activity("scratch {task}")
GENERATOR = Activity("generator {task}")
FISHER = Activity("fisher {task}")
REGULARISER = Activity("regulariser {task}")
SAMPLES = Activity("generator {task}", "samples")
STATES = Activity("states {task}", "states")
NORMALISATION = Activity("normalisation {task}", "normalisation")
PSEUDO_STATES = Activity("pseudo-states {task}", "pseudo-states")
EARLIER_STATES = Activity("earlier states {task}", "earlier states")
REINFORCEMENT = Activity("reinforcement {task}")
COLUMN_WEIGHTS = Activity("column weights {task}")
HEAD_WEIGHTS = Activity("head weights {task}")
TRANSITIONS = Activity("transitions {task}", "transitions")
LTM_WEIGHTS = Activity("ltm weights")
UNTRAINED_WEIGHTS = Activity("untrained weights")
