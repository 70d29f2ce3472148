"""Products with a kernel that is never held, and its top eigenvalues from those."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from grim_jax import capacity
from grim_jax.analysis.batches import Function, Problem, alone, count, pose, split, take
from grim_jax.errors import InputError
from grim_jax.stage import Params, PyTree

BLOCK = 256
"""The most inputs in one pass through the network, unless the caller sets the block."""

ROUNDS = 200
"""The most rounds of `ntk_spectrum`. Each takes a product per eigenvalue."""


class Spectrum(NamedTuple):
    """A kernel's largest eigenvalues, from the largest down."""

    values: Array
    vectors: Array
    """`vectors[i]` belongs to `values[i]`. It has norm 1, and the shape of f's output."""


def ntk_product(
    f: Function,
    params: Params,
    x1: PyTree,
    x2: PyTree = None,
    *,
    vector: ArrayLike,
    block: int | None = None,
) -> Array:
    """K(x1, x2) times a vector shaped like f(x2), which gives one shaped like f(x1).

    Time and memory grow with n1 + n2, not with n1 x n2.
    """
    (problem, out), vector = pose(f, params, x1, x2, block), jnp.asarray(vector)
    n1, shape = count(problem.x1), (count(problem.columns), *out.shape)
    if vector.shape != shape or jnp.iscomplexobj(vector):
        found = f"{vector.dtype} of shape {vector.shape}"
        raise InputError(f"vector must be real, with the shape of f's output, {shape}, not {found}")
    if not n1 * vector.size:
        return jnp.zeros((n1, *out.shape), out.dtype)
    return _product(problem, vector, block or BLOCK)


def ntk_spectrum(
    f: Function,
    params: Params,
    x: PyTree,
    top: int,
    *,
    tolerance: float = 1e-5,
    block: int | None = None,
) -> Spectrum:
    """The `top` largest eigenvalues of the kernel within `x`. It does not work under `jit`.

    With k outputs, the kernel is a matrix of n x k rows.

    Args:
        tolerance: The most that |K v - value x v| may be, as a share of the largest value.
    """
    problem, out = pose(f, params, x, None, block)
    n = count(problem.x1)
    if not isinstance(top, int | np.integer) or not 1 <= top <= n * out.size:
        raise InputError(f"top must be from 1 to the kernel's {n * out.size} rows, not {top}")
    if not tolerance > 0:
        raise InputError(f"tolerance must be above 0, not {tolerance}")

    def times(vector: np.ndarray) -> np.ndarray:
        product = _product(problem, vector.reshape(n, *out.shape), block or BLOCK)
        if isinstance(product, jax.core.Tracer):
            raise InputError("ntk_spectrum does not work under jit, vmap or grad. ntk_product does")
        if not np.isfinite(image := np.asarray(product, float).ravel()).all():
            raise InputError("the gradients of f are not finite at some of these inputs")
        return image

    values, vectors = _largest(times, n * out.size, top, tolerance)
    return Spectrum(jnp.asarray(values), jnp.asarray(vectors.T).reshape(top, n, *out.shape))


@partial(jax.jit, static_argnums=2)
@jax.default_matmul_precision("highest")
def _product(problem: Problem, vector: Array, block: int) -> Array:
    """J(x1) (J(x2)^T v), a block of inputs at a time."""
    f, weights, x1, _ = problem

    def pullback(x: PyTree) -> tuple[Array, Callable[[Array], tuple[list[Array]]]]:
        return jax.vjp(lambda w: jax.vmap(lambda item: f(w, alone(item))[0])(x), weights)

    def add(total: list[Array], indices: Array) -> tuple[list[Array], None]:
        y, back = pullback(take(problem.columns, indices))
        part = vector.at[indices].get(mode="fill", fill_value=0)
        return jax.tree.map(jnp.add, total, back(part.astype(y.dtype))[0]), None

    zeros = [jnp.zeros(w.shape, jnp.promote_types(w.dtype, jnp.float32)) for w in weights]
    total, _ = jax.lax.scan(add, zeros, split(len(vector), block))
    direction = [part.astype(w.dtype) for part, w in zip(total, weights, strict=True)]

    def forward(indices: Array) -> Array:
        # The pullback's own pullback, since `jax.jvp` refuses a function with a `custom_vjp`.
        y, back = pullback(take(x1, indices))
        return jax.vjp(back, jnp.zeros_like(y))[1]((direction,))[0]

    return jax.lax.collapse(jax.lax.map(forward, split(count(x1), block)), 0, 2)[: count(x1)]


def _largest(
    times: Callable[[np.ndarray], np.ndarray], size: int, top: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Block Lanczos, with restarts. From one vector, it would miss repeated eigenvalues."""
    kept = 3 * top + 10
    # The basis, its images and their copies in a factorisation, in float64.
    need = 6 * 8 * size * min(size, kept + top)
    capacity.require(need, f"a search for {top} eigenvalues", "Use a smaller top.")
    basis = images = np.zeros((size, 0))
    residuals = np.random.default_rng(0).normal(size=(size, top))
    for _ in range(ROUNDS):
        new = np.linalg.qr(np.hstack([basis, residuals]))[0][:, basis.shape[1] :]
        basis, images = np.hstack([basis, new]), np.column_stack([images, *map(times, new.T)])
        values, rotation = np.linalg.eigh((basis.T @ images + images.T @ basis) / 2)
        values, rotation = values[::-1][:top], rotation[:, ::-1][:, :kept]
        basis, images = basis @ rotation, images @ rotation
        residuals = images[:, :top] - basis[:, :top] * values
        if (
            np.linalg.norm(residuals, axis=0).max() <= tolerance * values[0]
            or len(rotation) == size
        ):
            return values, basis[:, :top]
    raise InputError(
        f"the eigenvalues did not reach a tolerance of {tolerance} in {ROUNDS} rounds. "
        "Raise it, as an f in half precision needs."
    )
