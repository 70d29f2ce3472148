"""Convolutions and dense layers. Here alone are their precision and their form for CPU chosen."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.networks import cpu_convolution

Padding = Literal["VALID", "SAME"]
_LAYOUT = ("NHWC", "HWIO", "NHWC")
_LARGE = 2**16
"""A kernel of this many weights no longer fits a core's cache."""


precision = jax.make_user_context("float32")
"""Inside `with precision("bfloat16")`, convolutions and `Dense` round operands and results."""


def _rounded(product: Callable[..., Array]) -> Callable[..., Array]:
    @wraps(product)
    def call(x: Array, kernel: Array, *rest: object, **named: object) -> Array:
        if precision.value == "float32":
            return product(x, kernel, *rest, **named)
        low = x.astype(precision.value), kernel.astype(precision.value)
        return product(*low, *rest, **named).astype(x.dtype)

    return call


@_rounded
def convolve(x: Array, kernel: Array, stride: int, padding: Padding = "VALID") -> Array:
    """Convolve (n, height, width, in) with a square kernel (size, size, in, out)."""
    if jax.default_backend() != "cpu":
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, _LAYOUT)
    geometry = _geometry(x.shape[1:3], len(kernel), stride, padding)
    return cpu_convolution.apply("y", geometry, x=x, k=kernel)


@_rounded
def convolve_each(x: Array, kernels: Array, stride: int) -> Array:
    """`convolve`, with a kernel for each image."""
    if jax.default_backend() != "cpu" or x.shape[-1] >= cpu_convolution.NARROW:
        return jax.vmap(lambda image, k: convolve(image[None], k, stride)[0])(x, kernels)
    # With so few channels, it is quicker on CPU to write the patches out.
    n, size, *_, features = kernels.shape
    for axis in (2, 1):
        span = x.shape[axis] - size + 1
        taps = [jax.lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)]
        x = jnp.concatenate(taps, axis=-1)
    kernels = kernels.reshape(n, x.shape[-1], features)
    return jnp.einsum("nhwp,npo->nhwo", jax.lax.optimization_barrier(x), kernels)


@_rounded
def convolve_transposed(x: Array, kernel: Array, stride: int) -> Array:
    """`lax.conv_transpose` with SAME padding."""
    if jax.default_backend() != "cpu":
        return jax.lax.conv_transpose(x, kernel, (stride,) * 2, "SAME")
    geometry = _geometry((x.shape[1] * stride, x.shape[2] * stride), len(kernel), stride, "SAME")
    return cpu_convolution.apply("x", geometry, y=x, k=kernel[::-1, ::-1].swapaxes(2, 3))


def dense_product(x: Array, kernel: Array, *_: object, **__: object) -> Array:
    """`x @ kernel`, as Flax's `dot_general`. XLA's gradients on CPU transpose a large kernel."""
    if jax.default_backend() != "cpu" or kernel.size < _LARGE or x.ndim != 2:
        return x @ kernel
    given = {"x": x[:, None, None], "k": kernel[None, None]}
    return cpu_convolution.apply("y", cpu_convolution.DENSE, **given)[:, 0, 0]


Dense = partial(nn.Dense, dot_general=_rounded(dense_product))


def _geometry(
    image: tuple[int, ...], size: int, stride: int, padding: Padding
) -> cpu_convolution.Geometry:
    pads = jax.lax.padtype_to_pads(image, (size, size), (stride, stride), padding)
    return cpu_convolution.Geometry(image, size, stride, tuple((int(a), int(b)) for a, b in pads))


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
