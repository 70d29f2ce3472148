"""The report's figures. Each takes a `Run` or `Tables`, and returns a Matplotlib figure.

Given `ax`, a function draws one of its panels there. `palette` maps methods to colours.
"""

from grim_jax.figures.comparisons import aggregates, differences, retention_matrix, sweep
from grim_jax.figures.lines import curves, losses, students, teachers
from grim_jax.figures.pictures import kernels, states

__all__ = [
    "aggregates",
    "curves",
    "differences",
    "kernels",
    "losses",
    "retention_matrix",
    "states",
    "students",
    "sweep",
    "teachers",
]
