"""Sums over a batch, row by row. XLA's own on CPU take half of a wide Elephant layer's update."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core.primitives import reduce_sum_p
from jax.interpreters import mlir

WIDE, MOST_ROWS = 512, 32


def sum_by_rows() -> None:
    """It changes only rounding, and lasts for the whole process."""
    mlir.register_lowering(reduce_sum_p, mlir.lower_fun(total, False), platform="cpu")


def total(x: Array, axes: tuple[int, ...], **_: object) -> Array:
    if axes == (x.ndim - 2,) and x.shape[-1] >= WIDE and 0 < x.shape[-2] <= MOST_ROWS:
        # Without the barrier, the code that makes `x` is compiled again for each row.
        first, *rest = jnp.unstack(jax.lax.optimization_barrier(x), axis=-2)
        return sum(rest, first)
    # JAX would turn `lax.add` itself back into the sum that this replaces.
    return jax.lax.reduce(x, jnp.zeros((), x.dtype), lambda a, b: a + b, axes)
