"""The sum that the small-buffer experiment puts in place of XLA's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from experiments.small_buffer.sums import MOST_ROWS, WIDE, total


@given(
    st.sampled_from([(1, WIDE), (2, MOST_ROWS, WIDE), (MOST_ROWS + 1, WIDE), (2, 3, 4), (0, WIDE)]),
    st.sampled_from([(-2,), (-1,), (-2, -1)]),
)
def test_it_sums_as_numpy_does(shape, axes):
    x = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)
    axes = tuple(axis % x.ndim for axis in axes)
    np.testing.assert_array_equal(total(x, axes), x.sum(axes), strict=True)
