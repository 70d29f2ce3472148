from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax.networks.convolution import convolve, convolve_transposed, dense_product

LAYOUT = ("NHWC", "HWIO", "NHWC")


@partial(jax.jit, static_argnums=0)
def derivatives(convolve, x, kernel):
    """The value, derivatives in both modes, and the second that a gradient penalty takes."""

    def score(x, kernel):
        return jnp.tanh(convolve(x, kernel)).sum()

    penalty = jax.grad(lambda kernel: jnp.square(jax.grad(score)(x, kernel)).sum())
    forward = jax.jvp(convolve, (x, kernel), (x**2, kernel**2))
    return *forward, *jax.grad(score, (0, 1))(x, kernel), penalty(kernel)


def compare(ours, reference, size, depth, out, width=11):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 13, width, depth))
    kernel = rng.normal(size=(size, size, depth, out)) / (3 * size)
    for a, b in zip(derivatives(ours, x, kernel), derivatives(reference, x, kernel), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


@pytest.mark.parametrize(
    ("size", "stride", "padding", "depth", "out"),
    [
        (8, 4, "VALID", 4, 3),
        (3, 1, "VALID", 2, 5),
        (1, 2, "VALID", 64, 2),
        (5, 3, "SAME", 1, 9),
        (5, 2, "SAME", 64, 2),
        (4, 1, "SAME", 16, 2),
        (6, 4, "VALID", 4, 16),
    ],
)
def test_convolution_equals_xlas(size, stride, padding, depth, out):
    def reference(x, kernel):
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, LAYOUT)

    compare(partial(convolve, stride=stride, padding=padding), reference, size, depth, out)


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
def test_pixels_in_pairs_equal_xlas(padding):
    def reference(x, kernel):
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, None, None, LAYOUT)

    compare(partial(convolve, stride=1, padding=padding), reference, 3, 4, 16, width=10)


@pytest.mark.parametrize(("stride", "out"), [(2, 2), (3, 2), (2, 64), (3, 64)])
def test_transposed_convolution_equals_xlas(stride, out):
    reference = partial(jax.lax.conv_transpose, strides=(stride,) * 2, padding="SAME")
    compare(partial(convolve_transposed, stride=stride), reference, 5, 3, out)


def compare_dense(x, kernel):
    ours, plain = (derivatives(product, x, kernel) for product in (dense_product, jnp.matmul))
    for a, b in zip(ours, plain, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * np.abs(b).max())


def test_a_large_dense_layer_equals_the_plain_product():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(3, 1100)), rng.normal(size=(1100, 500)) / 40
    assert "grim_jax_convolution" in str(jax.make_jaxpr(dense_product)(x, kernel))
    compare_dense(x, kernel)
    each = jax.vmap(jax.grad(lambda k, row: dense_product(row[None], k)[0] @ x[0, :500]), (None, 0))
    np.testing.assert_allclose(each(kernel, x), x[..., None] * x[0, :500], atol=1e-5)


def test_a_large_batch_through_a_dense_layer_equals_the_plain_product():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(130, 1024)), rng.normal(size=(1024, 64)) / 40
    compare_dense(x, kernel)


@pytest.mark.parametrize("axes", [(0, 0), (1, None), (None, 0)])
def test_a_batch_of_seeds_or_of_states_equals_each_alone(axes):
    rng, ours = np.random.default_rng(0), partial(convolve, stride=2)
    x, kernel = rng.normal(size=(3, 2, 7, 7, 2)), rng.normal(size=(3, 3, 3, 2, 4)) / 4
    given = [
        v[0] if a is None else np.moveaxis(v, 0, a) for v, a in zip((x, kernel), axes, strict=True)
    ]
    batch = jax.vmap(partial(derivatives, ours), axes)(*given)
    alone = derivatives(ours, x[0 if axes[0] is None else 2], kernel[0 if axes[1] is None else 2])
    for a, b in zip(batch, alone, strict=True):
        np.testing.assert_allclose(a[2], b, atol=1e-4 * np.abs(b).max())


def test_other_devices_get_xlas_own(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    x, kernel = jnp.ones((1, 6, 6, 2)), jnp.ones((5, 5, 2, 3))
    for form in convolve, convolve_transposed:
        (equation,) = jax.make_jaxpr(partial(form, stride=2))(x, kernel).eqns
        assert equation.primitive.name == "conv_general_dilated"
