"""A convolution whose derivatives stay fast on CPU inside a compiled loop.

XLA's fast CPU kernel takes only channels-last convolutions, and inside a loop XLA does not convert
others, such as gradients, to that form. So we write each gradient as one.

Images x, a kernel k and outputs y make a scalar <y, conv(x, k)> that is linear in each. Its
gradient for any one of the three is a map of the other two, and those three maps are each
other's transposes. So one primitive gives every derivative, in either mode and to any order.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

NARROW = 16
"""With fewer output channels, XLA's kernel leaves most of each vector register empty."""


class Geometry(NamedTuple):
    """Sizes are (height, width), and `pads` is (before, after) for each of those."""

    image: tuple[int, ...]
    size: int
    stride: int
    pads: tuple[tuple[int, int], ...]


DENSE = Geometry((1, 1), 1, 1, ((0, 0), (0, 0)))
"""A dense layer, as a convolution of one pixel."""


def apply(wanted: str, geometry: Geometry, **given: Array) -> Array:
    """One of "x", "k" and "y", from the other two."""
    dtype = jnp.result_type(*given.values())
    a, b = (given[name].astype(dtype) for name in sorted(given))
    return _primitive.bind(a, b, wanted=wanted, geometry=geometry)


def _xla(
    x: Array,
    k: Array,
    pads: Sequence[tuple[int, int]],
    strides: Sequence[int] = (1, 1),
    dilation: int = 1,
) -> Array:
    # Without the barrier, XLA folds our transposes back into a form that it runs slowly.
    x, k = jax.lax.optimization_barrier((x, k))
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, k, strides, pads, None, (dilation,) * 2, layout)


def _outputs(k: Array, x: Array, g: Geometry) -> Array:
    columns = x.shape[2] + sum(g.pads[1]) - g.size + 1
    if g.size == 3 and g.stride == 1 and columns % 2 == 0 and k.shape[2] < NARROW <= k.shape[3]:
        # Finding a patch of few channels costs more than its products, so two pixels share one.
        both = [jnp.pad(k, [(0, 0), (i, 1 - i), (0, 0), (0, 0)]) for i in range(2)]
        y = _xla(x, jnp.concatenate(both, axis=3), g.pads, (1, 2))
        return y.reshape(*y.shape[:2], columns, k.shape[3])
    if k.shape[3] >= NARROW or g.stride > 1 or k.shape[2] < NARROW:
        return _xla(x, k, g.pads, (g.stride, g.stride))
    # Multiply first, which gives a wide product, then add its shifted slices.
    x = jnp.pad(x, [(0, 0), *g.pads, (0, 0)])
    products = jnp.einsum("nhwc,ijco->nhwijo", x, k)
    rows, columns = (length - g.size + 1 for length in x.shape[1:3])
    taps = [(i, j) for i in range(g.size) for j in range(g.size)]
    first, *rest = (products[:, i : i + rows, j : j + columns, i, j] for i, j in taps)
    return sum(rest, first)


def _images(k: Array, y: Array, g: Geometry) -> Array:
    """A small convolution for each sub-pixel, so no time goes to zeros between strides."""
    if g == DENSE and len(y) >= k.shape[3]:  # The weights are no more to repack than the result.
        return (y[:, 0, 0] @ k[0, 0].T)[:, None, None]
    if g == DENSE:  # With the weights on the left, XLA reads them in place and does not repack.
        hold = jax.lax.optimization_barrier
        return hold(k[0, 0] @ hold(y[:, 0, 0].T)).T[:, None, None]
    s, (n, *_), depth = g.stride, y.shape, k.shape[2]
    starts = [before // s for before, _ in g.pads]
    stops = [-(-(before + side) // s) for (before, _), side in zip(g.pads, g.image, strict=True)]

    def spread(k: Array) -> Array:
        edges = zip(k.shape, starts, stops, y.shape[1:3], strict=False)
        pads = [(taps - 1 - start, stop - length) for taps, start, stop, length in edges]
        return _xla(y, k[::-1, ::-1].swapaxes(2, 3), pads)

    rows, columns = (stop - start for start, stop in zip(starts, stops, strict=True))
    if g.size % s and g.size > s and depth >= 4 * NARROW:
        parts = [jnp.concatenate([spread(k[i::s, j::s]) for j in range(s)], -1) for i in range(s)]
        x = jnp.stack(parts, 2)
    else:  # All sub-pixels at once, at the price of any taps that round the kernel up.
        taps = -(-g.size // s)
        k = jnp.pad(k, [(0, taps * s - g.size)] * 2 + [(0, 0)] * 2)
        k = k.reshape(taps, s, taps, s, depth, -1).swapaxes(1, 2)
        x = spread(k.reshape(taps, taps, s * s * depth, -1))
        x = x.reshape(n, rows, columns, s, s * depth).swapaxes(2, 3)
    top, left = (before % s for before, _ in g.pads)
    x = x.reshape(n, rows * s, columns * s, depth)
    return x[:, top : top + g.image[0], left : left + g.image[1]]


def _kernel(x: Array, y: Array, g: Geometry) -> Array:
    """A convolution too, in which the batch plays the part of the channels."""
    if g == DENSE and len(x) >= 128 and x.shape[3] % 1024 == 0:
        # Rows so far apart fall in one set of the cache, and are slow to transpose all at once.
        blocks = x.reshape(len(x), -1, 64).swapaxes(0, 1)
        return jax.lax.map(lambda b: b.T @ y[:, 0, 0], blocks).reshape(1, 1, -1, y.shape[3])
    if y.shape[3] < NARROW <= x.shape[3] and g.stride == 1:
        pads = tuple((g.size - 1 - before, g.size - 1 - after) for before, after in g.pads)
        flipped = _kernel(y, x, g._replace(image=y.shape[1:3], pads=pads))
        return flipped[::-1, ::-1].swapaxes(2, 3)
    # Pixels past the last patch would only add taps that the kernel lacks.
    height, width = (
        (n - 1) * g.stride + g.size - p[0] for n, p in zip(y.shape[1:3], g.pads, strict=True)
    )
    x = x[:, :height, :width]
    k = _xla(x.transpose(3, 1, 2, 0), y.transpose(1, 2, 0, 3), g.pads, dilation=g.stride)
    return k[:, : g.size, : g.size].transpose(1, 2, 0, 3)


def _compute(a: Array, b: Array, *, wanted: str, geometry: Geometry) -> Array:
    return {"y": _outputs, "x": _images, "k": _kernel}[wanted](a, b, geometry)


def _shape(a: ShapedArray, b: ShapedArray, *, wanted: str, geometry: Geometry) -> ShapedArray:
    image, size, stride, pads = geometry
    sides = [(side + sum(pad) - size) // stride + 1 for side, pad in zip(image, pads, strict=True)]
    shapes = {
        "y": (b.shape[0], *sides, a.shape[3]),
        "x": (b.shape[0], *image, a.shape[2]),
        "k": (size, size, a.shape[3], b.shape[3]),
    }
    return b.update(shape=shapes[wanted], weak_type=False)


def _transpose(side: int, cotangent: Array, *ab: Array, wanted: str, geometry: Geometry) -> Array:
    names = sorted({"k", "x", "y"} - {wanted})
    return apply(names[side], geometry, **{wanted: cotangent, names[1 - side]: ab[1 - side]})


def _batch(
    arrays: Sequence[Array], axes: Sequence[int | None], *, wanted: str, geometry: Geometry
) -> tuple[Array, int]:
    """Seeds go one after another. XLA would make them one grouped convolution, which is slower."""
    bind = partial(_primitive.bind, wanted=wanted, geometry=geometry)
    a, b = (x if i is None else jnp.moveaxis(x, i, 0) for x, i in zip(arrays, axes, strict=True))
    if axes[0] is None and wanted != "k":  # One kernel serves all, as for per-state gradients.
        result = bind(a, b.reshape(-1, *b.shape[2:]))
        return result.reshape(*b.shape[:2], *result.shape[1:]), 0
    if geometry == DENSE and wanted == "k" and None not in axes and a.shape[1] == 1:
        return a[:, 0, ..., None] * b[:, 0, :, :, None], 0  # Each state's outer product, at once.

    def one(i: Array | int) -> Array:
        return bind(a if axes[0] is None else a[i], b if axes[1] is None else b[i])

    count = len(b if axes[0] is None else a)
    return (one(0)[None] if count == 1 else jax.lax.map(one, jnp.arange(count))), 0


_primitive = Primitive("grim_jax_convolution")
_primitive.def_impl(jax.jit(_compute, static_argnames=("wanted", "geometry")))
_primitive.def_abstract_eval(_shape)
mlir.register_lowering(_primitive, mlir.lower_fun(_compute, multiple_results=False))
ad.defbilinear(_primitive, partial(_transpose, 0), partial(_transpose, 1))
batching.primitive_batchers[_primitive] = _batch
