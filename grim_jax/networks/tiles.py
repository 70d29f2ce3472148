"""A network that predicts each tile's code from the tiles before it, in reading order."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

NEIGHBOURS = ((0, -1), (-1, -1), (-1, 0), (-1, 1))
"""The earlier tiles that touch a tile, as offsets in rows and columns."""
RANK = 32
"""The size of a code's embedding."""
BLOCK = 32


class TileNetwork(nn.Module):
    """It sees a tile's place, its neighbours, and a running sum over all earlier tiles.

    That sum skips the `background`, which is the commonest code at each place.
    """

    side: int
    codes: int
    width: int

    def setup(self) -> None:
        normal, places = nn.initializers.normal, self.side**2
        self.embedding = self.param("embedding", normal(1.0), (self.codes + 1, RANK))
        self.roles = self.param("roles", normal(0.08), (len(NEIGHBOURS) + 1, RANK, self.width))
        self.place = self.param("place", normal(0.5), (places, self.width))
        self.binding = self.param("binding", normal(0.5), (places, self.width))
        self.hidden, self.head = nn.Dense(self.width), nn.Dense(self.codes)

    def __call__(self, codes: Array, background: Array, at: Array) -> Array:
        """Logits (n, m, codes) at the places `at` (n, m), in states of `codes` (n, places)."""
        tables, rows = self.embedding @ self.roles, jnp.arange(len(codes))[:, None]
        places = jnp.arange(self.side**2)[None]
        marks = self._mark(tables, codes, background, places)
        earlier = (places[None] < at[..., None]).astype(marks.dtype) @ marks
        padded = jnp.pad(codes, [(0, 0), (0, 1)], constant_values=self.codes)
        return self._logits(tables, earlier, padded[rows[..., None], self._neighbours[at]], at)

    def draw(self, key: Array, n: int, background: Array) -> Array:
        """The codes (n, places) of new states."""
        tables, places = self.embedding @ self.roles, self.side**2
        chances = jax.random.uniform(key, (places, n))

        def place(at: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            codes, earlier = carry
            logits = self._logits(tables, earlier, codes[self._neighbours[at]].T, at[None])
            code = quantile(jnp.exp(logits - logits.max(axis=1, keepdims=True)), chances[at])
            mark = self._mark(tables, code, background, at[None])
            return codes.at[at].set(code), earlier + mark

        start = jnp.full((places + 1, n), self.codes), jnp.zeros((n, self.width))
        return jax.lax.fori_loop(0, places, place, start)[0][:-1].T

    def _mark(self, tables: Array, codes: Array, background: Array, at: Array) -> Array:
        return (codes != background[at])[..., None] * tables[-1][codes] * self.binding[at]

    def _logits(self, tables: Array, earlier: Array, neighbours: Array, at: Array) -> Array:
        near = sum(tables[i][neighbours[..., i]] for i in range(len(NEIGHBOURS)))
        x = nn.relu(self.place[at] + earlier + near)
        return self.head(x + nn.relu(self.hidden(x)))

    @property
    def _neighbours(self) -> Array:
        """Each place's neighbours. Those off the grid are at one extra place."""
        grid = np.arange(self.side**2).reshape(self.side, self.side)
        grid = np.pad(grid, 1, constant_values=grid.size)
        shifted = [np.roll(grid, (-i, -j), (0, 1))[1:-1, 1:-1].ravel() for i, j in NEIGHBOURS]
        return jnp.asarray(np.stack(shifted, axis=1))


def quantile(masses: Array, u: Array) -> Array:
    """A draw per row from one uniform number: a block of codes, then a code within it.

    Gumbel noise, or a running sum over every code, would take longer than the network.
    """
    n, codes = masses.shape
    blocks = jnp.pad(masses, [(0, 0), (0, -codes % BLOCK)]).reshape(n, -1, BLOCK)
    totals = blocks.sum(axis=-1)
    block, rest = _locate(totals, u * totals.sum(axis=-1))
    within, _ = _locate(blocks[jnp.arange(n), block], rest)
    return jnp.minimum(block * BLOCK + within, codes - 1)


def _locate(masses: Array, x: Array) -> tuple[Array, Array]:
    """The mass in which x falls when they are laid end to end, and how far into it."""
    ends = jnp.matmul(masses, np.tri(masses.shape[1], dtype="float32").T, precision="highest")
    passed = ends[:, :-1] <= x[:, None]
    return passed.sum(axis=1), x - (passed * masses[:, :-1]).sum(axis=1)
