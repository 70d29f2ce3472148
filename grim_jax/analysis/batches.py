"""A user's function and inputs: checked, traced at one input, and cut into blocks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.analysis.tracing import real_weights, trace
from grim_jax.errors import InputError
from grim_jax.stage import Params, PyTree

Function = Callable[[Params, PyTree], Array]


class Problem(NamedTuple):
    """What a kernel is taken of. It is a pytree, and two that compute alike share a program."""

    f: Callable[[list[Array], PyTree], Array]
    """Of `weights` and a batch of one input."""
    weights: list[Array]
    x1: PyTree
    x2: PyTree
    """None for the kernel within `x1`."""

    @property
    def columns(self) -> PyTree:
        return self.x1 if self.x2 is None else self.x2


def pose(
    f: Function, params: Params, x1: PyTree, x2: PyTree, block: int | None
) -> tuple[Problem, jax.ShapeDtypeStruct]:
    """The problem, and the shape of one input's output. Raises InputError for bad arguments."""
    x1, x2 = as_batch(x1), None if x2 is None else as_batch(x2)
    if x2 is not None and item_shapes(x1) != item_shapes(x2):
        shapes = f"{item_shapes(x1)} and {item_shapes(x2)}"
        raise InputError(f"x1 and x2 must hold inputs of one shape, not {shapes}")
    if block is not None and block < 1:
        raise InputError(f"block must be at least 1, not {block}")
    n = count(x1)
    weights, with_weights = real_weights(params)
    out = jax.eval_shape(lambda weights, x: f(with_weights(weights), x), weights, x1)
    if getattr(out, "shape", ())[:1] != (n,) or out.ndim > 2:
        raise InputError(
            f"for {n} inputs, f must return shape ({n},) or ({n}, k), "
            f"not {jax.tree.map(jnp.shape, out)}"
        )
    if not jnp.issubdtype(out.dtype, jnp.floating):
        raise InputError(f"f must return real floating numbers, not {out.dtype}")
    with jax.default_matmul_precision("highest"):
        traced = trace(lambda weights, x: f(with_weights(weights), x), weights, one_input(x1))
    return Problem(traced, weights, x1, x2), jax.ShapeDtypeStruct(out.shape[1:], out.dtype)


def as_batch(x: PyTree) -> PyTree:
    """An array, or any pytree of arrays. A list is one array, as in NumPy."""
    try:
        return jax.tree.map(jnp.asarray, x, is_leaf=lambda node: isinstance(node, list))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"inputs must be arrays, or tuples and dicts of them (a list is one array): {error}"
        ) from None


def count(batch: PyTree) -> int:
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(batch)}
    if len(lengths) != 1 or () in lengths:
        shapes = jax.tree.map(jnp.shape, batch)
        raise InputError(f"a batch needs one length along its first axis, not shapes {shapes}")
    return lengths.pop()[0]


def item_shapes(batch: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.shape[1:], batch)


def one_input(batch: PyTree) -> PyTree:
    """The shapes of a batch of one."""
    return jax.eval_shape(lambda batch: jax.tree.map(lambda x: x[:1], batch), batch)


def alone(item: PyTree) -> PyTree:
    """One input as a batch."""
    return jax.tree.map(lambda leaf: leaf[None], item)


def split(n: int, *most: int) -> Array:
    """Indices from 0 in nested, equal blocks. Those from `n` on only fill the last blocks.

    Args:
        most: The most inputs in a block at each level. Each divides the one before it.
    """
    shape = []
    for size in most:
        shape.append(-(-n // size))
        n = -(-n // shape[-1])
    return jnp.arange(math.prod(shape) * n).reshape(*shape, n)


def take(batch: PyTree, indices: Array) -> PyTree:
    """The inputs at `indices`. One past the end gives the last."""
    return jax.tree.map(lambda x: x.at[indices].get(mode="clip"), batch)
