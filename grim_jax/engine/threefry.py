"""JAX's random numbers (Salmon et al. 2011), in fewer kernels on CPU.

JAX's own loop takes some nine kernels for each draw, which is half of those in a MinAtar stage.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.random import threefry2x32_p
from jax.interpreters import mlir

_ROTATIONS = (13, 17), (15, 29), (26, 16), (6, 24)
"""Of each of a group's four rounds, in even and in odd groups."""


def use_fewer_kernels() -> None:
    """It changes no number, but lasts for the whole process, so only commands ask for it."""
    mlir.register_lowering(threefry2x32_p, mlir.lower_fun(threefry), platform="cpu")


def threefry(*keys_and_counts: Array) -> tuple[Array, Array]:
    """Threefry-2x32 in 20 rounds. Its five words are one array, so one kernel updates them."""
    words = jnp.broadcast_arrays(*keys_and_counts)
    k0, k1, a, b = (word.ravel() for word in words)

    def group(i: Array, state: Array) -> Array:
        a, b, k0, k1, k2 = state
        for even, odd in _ROTATIONS:
            a, turn = a + b, jnp.where(i % 2, jnp.uint32(odd), jnp.uint32(even))
            b = a ^ (b << turn | b >> 32 - turn)
        return jnp.stack([a + k1, b + k2 + jnp.uint32(i + 1), k1, k2, k0])

    start = jnp.stack([a + k0, b + k1, k0, k1, k0 ^ k1 ^ jnp.uint32(0x1BD11BDA)])
    end = jax.lax.fori_loop(0, 5, group, start)
    return end[0].reshape(words[0].shape), end[1].reshape(words[0].shape)
