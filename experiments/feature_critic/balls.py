"""How many balls a state of Pong shows. A real one has none between rallies, and never two."""

import numpy as np
from jax.typing import ArrayLike
from scipy import ndimage

COURT = np.s_[:, 15:76, 11:72, -1]
"""The newest frame, between the walls and between the paddles."""
BRIGHT = 87 + 40
"""The court's grey, plus a margin. A real ball's brightest pixel is 110 or more above the court."""
LARGEST = 12
"""A real ball has at most 7 bright pixels."""


def ball_shares(states: ArrayLike) -> dict[str, float]:
    """The shares of states with no bright spot, with exactly one of a ball's size, and the rest."""
    bright = np.asarray(states)[COURT] > BRIGHT
    spots = np.array([ndimage.label(court, np.ones((3, 3)))[1] for court in bright])
    one = (spots == 1) & (bright.sum(axis=(1, 2)) <= LARGEST)
    return {"none": np.mean(spots == 0), "one": np.mean(one), "other": np.mean((spots > 0) & ~one)}
