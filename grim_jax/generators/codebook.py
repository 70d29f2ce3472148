"""States as grids of small tiles, and a codebook that names the tiles."""

import jax
import jax.numpy as jnp
from jax import Array

CANDIDATES = 16
"""How many distinct tiles are clustered, per code."""
ROUNDS = 8
"""Rounds of k-means."""


def cut(states: Array, size: int) -> Array:
    """(n, height, width, channels) to (n, tiles, values), in reading order."""
    n, height, width, channels = states.shape
    grid = states.reshape(n, height // size, size, width // size, size * channels)
    return grid.swapaxes(2, 3).reshape(n, -1, size * size * channels)


def join(tiles: Array, size: int, shape: tuple[int, ...]) -> Array:
    """The inverse of `cut`."""
    grid = tiles.reshape(len(tiles), shape[0] // size, shape[1] // size, size, -1)
    return grid.swapaxes(2, 3).reshape(len(tiles), *shape)


def nearest(tiles: Array, codebook: Array) -> Array:
    """Each tile's code. The lowest wins a tie."""
    book = codebook.astype(jnp.float32)
    centre = book.mean(axis=0, keepdims=True).round()  # Small whole numbers multiply exactly.
    book, rows = book - centre, tiles.reshape(-1, tiles.shape[-1]) - centre
    products = jnp.matmul(rows, book.T, precision="highest")
    closeness = products - jnp.square(book).sum(axis=1)[None] / 2
    return closeness.argmax(axis=1).reshape(tiles.shape[:-1])


def fit(key: Array, tiles: Array, codes: int, importance: Array | None = None) -> Array:
    """k-means on (n, values) whole numbers. It is exact if they have no more kinds than `codes`.

    Args:
        importance: How many times each tile counts. By default, once.
    """
    distinct_key, seed_key = jax.random.split(key)
    points, counts = _distinct(distinct_key, tiles, min(len(tiles), CANDIDATES * codes), importance)
    # By the root of its count, a rare tile such as a ball holds its own against the walls.
    weights = jnp.sqrt(counts)

    def pick(gaps: Array, key: Array) -> tuple[Array, Array]:
        centre = points[jax.random.categorical(key, jnp.log(weights * gaps))]
        return jnp.minimum(gaps, jnp.square(points - centre[None]).sum(axis=1)), centre

    def move(_: Array, centres: Array) -> Array:
        owner = nearest(points, centres)
        mass = jax.ops.segment_sum(weights, owner, codes)[:, None]
        total = jax.ops.segment_sum(weights[:, None] * points, owner, codes)
        return jnp.where(mass > 0, total / mass, centres).round()

    _, centres = jax.lax.scan(pick, jnp.full(len(points), 1e20), jax.random.split(seed_key, codes))
    return jax.lax.fori_loop(0, ROUNDS, move, centres)


def _distinct(key: Array, tiles: Array, n: int, importance: Array | None) -> tuple[Array, Array]:
    """n distinct tiles, the common ones likelier, and their counts. Padding has a count of 0."""
    hash_key, choice_key = jax.random.split(key)
    hashes = (tiles * jax.random.bits(hash_key, tiles[:1].shape)).sum(axis=1)
    _, rows, kinds, counts = jnp.unique(hashes, True, True, True, size=len(tiles))
    if importance is not None:
        counts = jax.ops.segment_sum(importance, kinds, len(tiles))
    _, chosen = jax.lax.top_k(jnp.log(counts) + jax.random.gumbel(choice_key, counts.shape), n)
    return tiles[rows[chosen]].astype(jnp.float32), counts[chosen]
