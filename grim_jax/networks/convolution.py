"""Convolutions that stay fast inside a compiled loop.

On CPU, XLA's convolution is about ten times slower inside `scan` than outside it. There we use
slices and one matrix product, which are plain JAX and so differentiate in any mode, to any order.
"""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

Padding = Literal["VALID", "SAME"]


def convolve(x: Array, kernel: Array, stride: int, padding: Padding = "VALID") -> Array:
    """Convolve (n, height, width, in) with a square kernel (size, size, in, out)."""
    if jax.default_backend() == "cpu":
        return convolve_by_product(x, kernel, stride, padding)
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def convolve_by_product(x: Array, kernel: Array, stride: int, padding: Padding) -> Array:
    """`convolve` as a matrix product. Folding the stride into channels leaves few, wide slices."""
    size = kernel.shape[0]
    pads = jax.lax.padtype_to_pads(x.shape[1:3], (size, size), (stride, stride), padding)
    x = jnp.pad(x, [(0, 0), *pads, (0, 0)])
    rows, columns = ((length - size) // stride + 1 for length in x.shape[1:3])
    taps = -(-size // stride)
    x = _fold(x, stride, rows + taps - 1, columns + taps - 1)
    kernel = _fold(jnp.moveaxis(kernel, 3, 0), stride, taps, taps)  # (out, taps, taps, in)
    offsets = [(i, j) for i in range(taps) for j in range(taps)]
    out, depth = kernel.shape[0], kernel.shape[3]
    if depth <= out:  # Gather patches or scatter products, whichever moves fewer numbers.
        patches = jnp.concatenate([x[:, i : i + rows, j : j + columns] for i, j in offsets], -1)
        y = patches.reshape(-1, taps * taps * depth) @ kernel.reshape(out, -1).T
        return y.reshape(-1, rows, columns, out)
    products = x.reshape(-1, depth) @ kernel.transpose(3, 1, 2, 0).reshape(depth, -1)
    products = products.reshape(*x.shape[:3], -1)
    first, *rest = (
        products[:, i : i + rows, j : j + columns, k * out : (k + 1) * out]
        for k, (i, j) in enumerate(offsets)
    )
    return sum(rest, first)


def _fold(x: Array, block: int, rows: int, columns: int) -> Array:
    """Space to depth, after cropping or zero-padding to `rows` x `columns` blocks."""
    n, height, width, channels = x.shape
    edges = [(0, 0, 0), (0, rows * block - height, 0), (0, columns * block - width, 0), (0, 0, 0)]
    x = jax.lax.pad(x, jnp.zeros((), x.dtype), edges)
    x = x.reshape(n, rows, block, columns, block * channels).swapaxes(2, 3)
    return x.reshape(n, rows, columns, block * block * channels)


def convolve_transposed(x: Array, kernel: Array, stride: int) -> Array:
    """`lax.conv_transpose` with SAME padding, as one small convolution per sub-pixel.

    No time goes to the zeros that the textbook form puts between its inputs.
    """
    size, _, depth, out = kernel.shape
    n, height, width, _ = x.shape
    taps = -(-size // stride)
    spare = taps * stride - size
    kernel = jnp.pad(kernel, [(spare, 0), (spare, 0), (0, 0), (0, 0)])
    kernel = kernel.reshape(taps, stride, taps, stride, depth, out)[:, ::-1, :, ::-1]
    kernel = kernel.transpose(0, 2, 4, 1, 3, 5).reshape(taps, taps, depth, -1)
    # The full output is longer than stride x input; SAME keeps the part from `start` on.
    start = max(size - stride, 0) // 2
    skipped, start = divmod(start, stride)
    edge = (taps - 1 - skipped, skipped + (start > 0))
    y = convolve(jnp.pad(x, [(0, 0), edge, edge, (0, 0)]), kernel, 1)
    _, rows, columns, _ = y.shape
    y = y.reshape(n, rows, columns, stride, stride * out).swapaxes(2, 3)
    y = y.reshape(n, rows * stride, columns * stride, out)
    return y[:, start : start + height * stride, start : start + width * stride]


class Conv(nn.Module):
    """`flax.linen.Conv` for square kernels, on `convolve`."""

    features: int
    size: int
    stride: int
    padding: Padding = "VALID"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return self.product(x, kernel) + bias[None, None, None]

    def product(self, x: Array, kernel: Array) -> Array:
        return convolve(x, kernel, self.stride, self.padding)


class ConvTranspose(Conv):
    """`flax.linen.ConvTranspose` with SAME padding, on `convolve_transposed`."""

    def product(self, x: Array, kernel: Array) -> Array:
        return convolve_transposed(x, kernel, self.stride)
