"""Inner products of per-input Jacobians, with at most two blocks of them in memory."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax import capacity
from grim_jax.analysis.tracing import real_weights, trace
from grim_jax.errors import InputError
from grim_jax.stage import Params, PyTree

BLOCK_BYTES = 900_000_000
"""The most that one block of Jacobians takes, unless the caller sets the block."""

BLOCK_ROWS = 512
"""The most outputs in a block. It bounds the activations of a network with few weights."""

STRIP = 2048
"""Weights in each partial product."""

Function = Callable[[Params, PyTree], Array]


def gram(
    f: Function, params: Params, x1: PyTree, x2: PyTree, block: int | None, cosine: bool = False
) -> Array:
    """Products of Jacobians, (n1, n2) or (n1, n2, k, k). As cosines, always (n1, n2)."""
    x1, x2 = as_batch(x1), None if x2 is None else as_batch(x2)
    if x2 is not None and _item_shapes(x1) != _item_shapes(x2):
        shapes = f"{_item_shapes(x1)} and {_item_shapes(x2)}"
        raise InputError(f"x1 and x2 must hold inputs of one shape, not {shapes}")
    n1, n2 = count(x1), count(x1 if x2 is None else x2)
    weights, with_weights = real_weights(params)
    out = jax.eval_shape(lambda weights, x: f(with_weights(weights), x), weights, x1)
    if getattr(out, "shape", ())[:1] != (n1,) or out.ndim > 2:
        raise InputError(
            f"for {n1} inputs, f must return shape ({n1},) or ({n1}, k), "
            f"not {jax.tree.map(jnp.shape, out)}"
        )
    if not jnp.issubdtype(out.dtype, jnp.floating):
        raise InputError(f"f must return real floating numbers, not {out.dtype}")
    k = out.shape[1] if out.ndim == 2 else 1
    shape = (n1, n2, k, k) if out.ndim == 2 and not cosine else (n1, n2)
    if not n1 * n2 * k:
        return jnp.zeros(shape, out.dtype)
    width = max(out.dtype.itemsize, 4)
    per_input = width * k * sum(jnp.size(leaf) for leaf in weights)
    if block is None:
        block = max(1, min(BLOCK_BYTES // max(per_input, 1), BLOCK_ROWS // k))
    elif block < 1:
        raise InputError(f"block must be at least 1, not {block}")
    # The result exists twice while its blocks are put in order.
    size = 2 * width * n1 * n2 * (1 if cosine else k * k)
    size += (min(block, n1) + min(block, n2)) * per_input
    capacity.require(
        size, f"a kernel of shape {shape}", "Use fewer inputs, outputs or a smaller block."
    )
    one = jax.tree.map(lambda x: x[:1], x1)
    traced = trace(lambda weights, x: f(with_weights(weights), x), weights, one)
    return _gram(traced, weights, x1, x2, block, cosine).reshape(shape)


def as_batch(x: PyTree) -> PyTree:
    """An array, or a tuple or dict of arrays. A list is one array, as in NumPy."""
    return jax.tree.map(jnp.asarray, x, is_leaf=lambda node: isinstance(node, list))


def count(batch: PyTree) -> int:
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(batch)}
    if len(lengths) != 1 or () in lengths:
        shapes = jax.tree.map(jnp.shape, batch)
        raise InputError(f"a batch needs one length along its first axis, not shapes {shapes}")
    return lengths.pop()[0]


@partial(jax.jit, static_argnums=(4, 5))
@jax.default_matmul_precision("highest")  # A GPU would otherwise round products to 10 bits.
def _gram(f: Function, params: Params, x1: PyTree, x2: PyTree, block: int, cosine: bool) -> Array:
    @jax.vmap
    def jacobians(x: PyTree) -> list[Array]:
        """One matrix (outputs, weights) per leaf of `params`."""
        alone = jax.tree.map(lambda leaf: leaf[None], x)
        leaves = jax.tree.leaves(jax.jacobian(lambda p: f(p, alone).ravel())(params))
        leaves = [leaf.astype(jnp.promote_types(leaf.dtype, jnp.float32)) for leaf in leaves]
        return [leaf.reshape(1 if cosine else len(leaf), -1) for leaf in leaves]

    def product(left: list[Array], right: list[Array]) -> Array:
        first, *rest = (
            _inner(a.reshape(len(a) * a.shape[1], -1), b.reshape(len(b) * b.shape[1], -1))
            for a, b in zip(left, right, strict=True)
        )
        if cosine:
            return sum(rest, first) * _inverse_norms(left)[:, None] * _inverse_norms(right)[None]
        return sum(rest, first)

    rows, columns = _split(x1, block), _split(x1 if x2 is None else x2, block)
    n1, n2 = count(x1), count(x1 if x2 is None else x2)

    def one_row(i: Array) -> tuple[Array, Array]:
        left = jacobians(jax.tree.map(lambda x: x[i], rows))
        own = product(left, left) if x2 is None else jnp.zeros(())

        def against(j: Array) -> Array:
            return product(left, jacobians(jax.tree.map(lambda x: x[j], columns)))

        def above_diagonal(j: Array) -> Array:
            return jax.lax.cond(j > i, against, lambda j: jnp.zeros_like(own), j)

        if x2 is not None:
            return own, jax.lax.map(against, jnp.arange(count(columns)))
        if count(rows) == 1:
            return own, jnp.zeros_like(own)[None]
        return own, jax.lax.map(above_diagonal, jnp.arange(count(rows)))

    diagonal, tiles = jax.lax.map(one_row, jnp.arange(count(rows)))
    if x2 is None:  # The kernel is symmetric, so half of its tiles are copies.
        along = jnp.arange(count(rows))
        tiles = (tiles + tiles.transpose(1, 0, 3, 2)).at[along, along].set(diagonal)
    padded = [jax.tree.leaves(x)[0].shape[:2] for x in (rows, columns)]
    k = tiles.shape[2] // padded[0][1]
    kernel = tiles.swapaxes(1, 2).reshape(padded[0][0] * padded[0][1], k, -1, k)
    return kernel[:n1, :, :n2].swapaxes(1, 2)


def _inner(a: Array, b: Array) -> Array:
    """`a @ b.T` in strips. XLA on CPU would first repack the whole of `b`, outside the cache."""
    strips, rest = divmod(a.shape[1], STRIP)
    if strips < 2:
        return a @ b.T

    def add(i: Array, total: Array) -> Array:
        left, right = (jax.lax.dynamic_slice_in_dim(x, i * STRIP, STRIP, 1) for x in (a, b))
        return total + left @ right.T

    return jax.lax.fori_loop(
        0, strips, add, a[:, a.shape[1] - rest :] @ b[:, a.shape[1] - rest :].T
    )


def _split(batch: PyTree, block: int) -> PyTree:
    """Equal blocks, as few as `block` allows. The last input is repeated to fill them."""
    n = count(batch)
    blocks = -(-n // block)
    index = jnp.minimum(jnp.arange(blocks * -(-n // blocks)), n - 1).reshape(blocks, -1)
    return jax.tree.map(lambda x: x[index], batch)


def _inverse_norms(jacobians: list[Array]) -> Array:
    """Zero for a zero gradient, which moves nothing and so interferes with nothing."""
    squares = sum(jnp.square(leaf).sum(axis=(1, 2)) for leaf in jacobians)
    return jnp.where(squares == 0, 0, jax.lax.rsqrt(jnp.where(squares == 0, 1.0, squares)))


def _item_shapes(batch: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.shape[1:], batch)
