"""Two signs that a network is losing its power to learn."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def dormant_share(layers: Sequence[ArrayLike], threshold: float = 0.025) -> float:
    """Of all units, those whose mean size is at most `threshold` of their layer's mean.

    A convolution's unit is a channel (Sokar et al. 2023, arXiv 2302.12902).
    """
    sizes = [np.abs(np.asarray(h)).reshape(-1, np.shape(h)[-1]).mean(axis=0) for h in layers]
    return float(np.concatenate([size <= threshold * size.mean() for size in sizes]).mean())


def feature_rank(features: ArrayLike, left_out: float = 0.01) -> int:
    """The fewest singular values that make up all but `left_out` of their sum.

    It is the srank of Kumar et al. 2021 (arXiv 2010.14498). A row is a state.
    """
    values = np.linalg.svd(np.reshape(features, (np.shape(features)[0], -1)), compute_uv=False)
    return int((np.cumsum([0, *values]) < (1 - left_out) * values.sum()).sum())
