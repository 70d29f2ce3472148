import jax
import numpy as np
import pytest

from grim_jax import InputError
from grim_jax.analysis import ntk_product, ntk_spectrum
from tests.analysis.layers import agree, inputs, network, plain_shares

RNG = np.random.default_rng(0)
X, W = np.float32(RNG.normal(size=(300, 100))), np.ones(100, np.float32)


def linear(w, x):
    return x @ w


def test_products_and_eigenvalues_are_those_of_the_plain_kernel():
    f, params = network(["custom_vjp", "our primitive", "scan", "convolution"], 3, (2,))
    batch, vector = inputs(11, 3), RNG.normal(size=(7, 2))
    kernel = sum(jax.tree.leaves(plain_shares(f, params, batch)))
    x2 = {name: part[4:] for name, part in batch.items()}
    product = ntk_product(f, params, batch, x2, vector=vector, block=3)
    agree(product, np.einsum("ijab,jb->ia", kernel[:, 4:], vector))
    values, vectors = ntk_spectrum(f, params, batch, 3, block=4)
    agree(values, np.linalg.eigvalsh(kernel.swapaxes(1, 2).reshape(22, 22))[::-1][:3])
    agree(np.einsum("ijab,tjb->tia", kernel, vectors), np.einsum("t,tia->tia", values, vectors))
    agree(np.einsum("sia,tia->st", vectors, vectors), np.eye(3))


def test_a_product_under_jit_and_vmap_and_with_no_inputs():
    vectors = RNG.normal(size=(2, 300))
    products = jax.jit(jax.vmap(lambda v: ntk_product(linear, W, X, vector=v)))(vectors)
    agree(products, vectors @ X @ X.T)
    agree(ntk_product(linear, W, X, X[:0], vector=[]), np.zeros(300))


@pytest.mark.parametrize("top", [1, 5])
def test_eigenvalues_that_lie_close_together(top):
    agree(ntk_spectrum(linear, W, X, top).values, np.linalg.svd(X, compute_uv=False)[:top] ** 2)


def test_repeated_and_zero_eigenvalues():
    w, x = np.ones((2, 3), np.float32), np.float32([[3, 0], [0, 2], [4, 0]])
    agree(ntk_spectrum(linear, w, x, 4).values, [25, 25, 25, 4])  # Once for each output.
    agree(ntk_spectrum(linear, w, x, 9).values, [25] * 3 + [4] * 3 + [0] * 3)
    agree(ntk_spectrum(linear, w, 0 * x, 2).values, [0, 0])


def test_a_kernel_of_four_terabytes():
    x = np.float32(RNG.normal(size=(1_000_000, 2)) * [[1, 3]])
    values = ntk_spectrum(linear, W[:2], x, 2, block=10_000).values
    agree(values, np.linalg.eigvalsh(x.T.astype(float) @ x)[::-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ntk_product(linear, W, X, vector=W), r"\(300,\), not float32 of shape \(100,\)"),
        (lambda: ntk_product(linear, W, X, vector=1j * X[:, 0]), "must be real"),
        (lambda: ntk_product(linear, W, X, vector=X[:, 0], block=0), "block must be"),
        (lambda: ntk_spectrum(linear, W, X, 0), "top must be from 1 to the kernel's 300 rows"),
        (lambda: ntk_spectrum(linear, W, X, 301), "top must be"),
        (lambda: ntk_spectrum(linear, W, X, 1, tolerance=0), "tolerance must be"),
        (lambda: ntk_spectrum(linear, W, X, 1, tolerance=1e-20), "did not reach a tolerance"),
        (lambda: ntk_spectrum(linear, W, X * np.nan, 1), "not finite"),
        (lambda: ntk_spectrum(linear, W[:1], np.ones((10**6, 1)), 10**5), "GB of memory"),
        (lambda: jax.jit(lambda: ntk_spectrum(linear, W, X, 1))(), "under jit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
