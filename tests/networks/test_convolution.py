from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax.networks.convolution import convolve_by_product, convolve_transposed

LAYOUT = ("NHWC", "HWIO", "NHWC")


@partial(jax.jit, static_argnums=0)
def derivatives(convolve, x, kernel):
    """The value, the gradients, and the second derivative that a gradient penalty takes."""

    def score(x, kernel):
        return jnp.tanh(convolve(x, kernel)).sum()

    penalty = jax.grad(lambda kernel: jnp.square(jax.grad(score)(x, kernel)).sum())
    return convolve(x, kernel), *jax.grad(score, (0, 1))(x, kernel), penalty(kernel)


def compare(ours, reference, size, depth, out):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 13, 11, depth))
    kernel = rng.normal(size=(size, size, depth, out)) / (3 * size)
    for a, b in zip(derivatives(ours, x, kernel), derivatives(reference, x, kernel), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


@pytest.mark.parametrize(
    ("size", "stride", "padding", "depth", "out"),
    [(8, 4, "VALID", 4, 3), (3, 1, "VALID", 2, 5), (5, 3, "SAME", 1, 9), (5, 2, "SAME", 3, 2)],
)
def test_convolution_equals_xlas(size, stride, padding, depth, out):
    def reference(x, kernel):
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, LAYOUT)

    compare(
        partial(convolve_by_product, stride=stride, padding=padding), reference, size, depth, out
    )


@pytest.mark.parametrize("stride", [2, 3])
def test_transposed_convolution_equals_xlas(stride):
    reference = partial(jax.lax.conv_transpose, strides=(stride,) * 2, padding="SAME")
    compare(partial(convolve_transposed, stride=stride), reference, 5, 3, 2)
