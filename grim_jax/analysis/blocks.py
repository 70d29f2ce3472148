"""Inner products of per-input gradients, with at most two blocks of them in memory."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax import capacity
from grim_jax.analysis.batches import Function, Problem, alone, count, one_input, pose, split, take
from grim_jax.analysis.factors import Factors, factors
from grim_jax.stage import Params, PyTree

BLOCK_BYTES = 900_000_000
"""The most that one block's factors take, unless the caller sets the block."""

BLOCK_ROWS = 2048
"""The most outputs in a block. It bounds the product of two blocks."""

PASS_ROWS = 128
"""The most outputs in one pass through the network. It bounds the activations."""

STRIP = 2048
"""Weights in each partial product."""


class Form(NamedTuple):
    """Which sums a kernel is made of."""

    trace: bool = False
    """Pair each output only with itself, and sum over them."""
    cosine: bool = False
    """Divide a trace by the norms of the two Jacobians."""
    shares: bool = False
    """Keep each weight's term apart."""


def gram(
    f: Function, params: Params, x1: PyTree, x2: PyTree, block: int | None, form: Form
) -> list[Array]:
    """The kernel, or each weight's share of it. Each is (n1, n2) or (n1, n2, k, k)."""
    problem, out = pose(f, params, x1, x2, block)
    n1, n2 = count(problem.x1), count(problem.columns)
    shape = (n1, n2) if form.trace else (n1, n2, *out.shape, *out.shape)
    if not n1 * n2 * out.size:
        return [jnp.zeros(shape, out.dtype)] * (len(problem.weights) if form.shares else 1)
    return _gram(problem, shape, block, form)


@partial(jax.jit, static_argnums=(1, 2, 3))
@jax.default_matmul_precision("highest")  # A GPU would otherwise round products to 10 bits.
def _gram(problem: Problem, shape: tuple[int, ...], block: int | None, form: Form) -> list[Array]:
    f, weights, x1, x2 = problem
    of_input = jax.jit(lambda x: factors(f, weights, x))  # Traced once for all its uses.
    sizes = _block_sizes(jax.eval_shape(of_input, one_input(x1)), shape, block, form)
    rows, columns = (split(n, *sizes) for n in shape[:2])

    def of_block(x: PyTree, indices: Array) -> list[Factors]:
        passes = jax.lax.map(lambda i: jax.vmap(lambda x: of_input(alone(x)))(take(x, i)), indices)
        return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), passes)

    def one_row(i: Array) -> tuple[Array, Array]:
        left = of_block(x1, rows[i])
        own = _tile(left, left, form) if x2 is None else jnp.zeros(())

        def against(j: Array) -> Array:
            return _tile(left, of_block(problem.columns, columns[j]), form)

        def above_diagonal(j: Array) -> Array:
            return jax.lax.cond(j > i, against, lambda j: jnp.zeros_like(own), j)

        if x2 is not None:
            return own, jax.lax.map(against, jnp.arange(len(columns)))
        if len(rows) == 1:
            return own, jnp.zeros_like(own)[None]
        return own, jax.lax.map(above_diagonal, jnp.arange(len(rows)))

    diagonal, tiles = jax.lax.map(one_row, jnp.arange(len(rows)))
    if x2 is None:  # The kernel is symmetric, so half of its tiles are copies.
        along = jnp.arange(len(rows))
        tiles = (tiles + tiles.transpose(1, 0, 2, 5, 6, 3, 4)).at[along, along].set(diagonal)
    k = tiles.shape[-1]
    kernels = tiles.transpose(2, 0, 3, 1, 5, 4, 6).reshape(-1, rows.size, columns.size, k, k)
    return [kernel[: shape[0], : shape[1]].reshape(shape) for kernel in kernels]


def _block_sizes(
    one: list[Factors], shape: tuple[int, ...], block: int | None, form: Form
) -> tuple[int, int]:
    """The most inputs in a block and in a pass. Raises InputError if the work cannot fit."""
    k, width = len(one[0].delta), max(leaf.dtype.itemsize for leaf in jax.tree.leaves(one))
    per_input = width * sum(leaf.size for leaf in jax.tree.leaves(one))
    if block is None:
        most = BLOCK_ROWS if form.trace else BLOCK_ROWS // k
        block = max(1, min(BLOCK_BYTES // max(per_input, 1), most))
    # The result exists twice while its blocks are put in order.
    size = 2 * width * math.prod(shape) * (len(one) if form.shares else 1)
    size += sum(min(block, n) for n in shape[:2]) * per_input
    advice = "Use fewer inputs, outputs or a smaller block, or ntk_product and ntk_spectrum."
    capacity.require(size, f"a kernel of shape {shape}", advice)
    passes = -(-block // max(1, PASS_ROWS // k))
    return block - block % passes, block // passes


def _tile(left: list[Factors], right: list[Factors], form: Form) -> Array:
    """The kernel between two blocks, shape (shares, n1, k, n2, k). In a trace, k is 1."""
    shares = [_share(*pair, form.trace) for pair in zip(left, right, strict=True)]
    if form.shares:
        return jnp.stack(shares)
    total = sum(shares[1:], shares[0])
    if form.cosine:
        total *= _inverse_norms(left).reshape(-1, 1, 1, 1) * _inverse_norms(right).reshape(
            1, 1, -1, 1
        )
    return total[None]


def _share(left: Factors, right: Factors, trace: bool) -> Array:
    """(a . a') x (delta . delta'), shape (n1, k, n2, k)."""
    k = 1 if trace else left.delta.shape[1]
    share = _inner(*(x.delta.reshape(len(x.delta) * k, -1) for x in (left, right)))
    share = share.reshape(len(left.delta), k, len(right.delta), k)
    if left.a is None or right.a is None:
        return share
    return share * _inner(left.a, right.a)[:, None, :, None]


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


def _inverse_norms(block: list[Factors]) -> Array:
    """Zero for a zero gradient, which moves nothing and so interferes with nothing."""
    squares = sum(
        jnp.square(delta).sum(axis=(1, 2)) * (1 if a is None else jnp.square(a).sum(axis=1))
        for a, delta in block
    )
    return jnp.where(squares == 0, 0, jax.lax.rsqrt(jnp.where(squares == 0, 1.0, squares)))
