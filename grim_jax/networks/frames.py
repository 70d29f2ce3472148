"""A network that predicts a game's frames in turn, a tile at a time, in reading order."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.networks.tiles import quantile
from grim_jax.stage import PyTree

RANK = 16
"""The size of a code's embedding."""
SEEN = (
    *((-1, 0, 0), (-2, 0, 0), (0, 0, -1), (0, -1, 0), (0, -1, -1), (0, -1, 1)),
    *((-1, i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j),
    *((-2, -1, 0), (-2, 1, 0), (-2, 0, -1), (-2, 0, 1)),
)
"""The tiles that a tile is predicted from, as offsets in frames, rows and columns."""
COPIED = 4
"""The first of those, whose codes it may simply repeat."""
RARITY_UNIT = 0.125
"""Rarities are stored as bytes, in this many nats."""


class Vocabulary(NamedTuple):
    """What a game's frames are made of."""

    codebook: Array
    """(codes, pixels)."""
    choices: Array
    """(places, choices): the codes that each place may have. The first is its background."""
    rarity: Array
    """(places, choices): minus the logarithm of each one's share there."""
    background: Array
    """(places, pixels): it is in most states, so it is drawn exactly, and not from the codebook."""

    @property
    def tiles(self) -> Array:
        """(places, choices, pixels)."""
        return self.codebook[self.choices].at[:, 0].set(self.background)


class FrameNetwork(nn.Module):
    """It also sees sums over all that has changed in this frame and in the one before.

    The background stands in for the frames before the first.
    """

    side: int
    frames: int
    codes: int
    width: int

    def setup(self) -> None:
        normal, places = nn.initializers.normal, self.side**2
        self.embedding = self.param("embedding", normal(0.5), (self.codes + 1, RANK))
        self.place = self.param("place", normal(1.0), (places, RANK))
        self.binding = self.param("binding", normal(0.3), (places, RANK))
        self.frame = self.param("frame", normal(0.5), (self.frames, self.width))
        self.look, self.first = nn.Dense(RANK), nn.Dense(self.width)
        self.hidden, self.norm = nn.Dense(self.width), nn.LayerNorm()
        self.head = nn.Dense(RANK + COPIED, kernel_init=nn.initializers.zeros)

    def __call__(self, words: Vocabulary, codes: Array, picks: Array) -> Array:
        """Logits (places, m, choices), for m frames at each place.

        Args:
            codes: (n, frames, places).
            picks: (places, m), counting through all n x frames.
        """
        table, places = self._table(words), jnp.arange(self.side**2)
        grid = self._grid(words, len(codes)).at[:, self._cells].set(codes)
        before = grid[:, self._cells + self._offsets[0]]
        marks = self._marks(table, codes, before, self.binding[None, None])
        so_far = _sums_before(marks, self.side)
        last = jnp.pad(marks.sum(axis=2), [(0, 0), (1, 0), (0, 0)])
        state, frame = jnp.divmod(picks, self.frames)
        cells = self._cells[frame, places[:, None]]
        seen = grid[state[..., None], cells[..., None] + self._offsets[None, None]]
        sums = so_far[state, frame, places[:, None]], last[state, frame]
        return self._logits(words, table, seen, sums, frame, places)

    def draw(self, words: Vocabulary, key: Array, n: int) -> Array:
        """The choices (n, frames, places) of new states."""
        table, places = self._table(words), self.side**2
        chances = jax.random.uniform(key, (self.frames * places, n))

        def tile(carry: PyTree, i: Array) -> tuple[PyTree, Array]:
            grid, so_far, last = carry
            frame, place = jnp.divmod(i, places)
            so_far, last = jnp.where(place == 0, 0, so_far), jnp.where(place == 0, so_far, last)
            seen = grid[self._cells[frame, place] + self._offsets].T
            sums = so_far[None], last[None]
            [logits] = self._logits(words, table, seen[None], sums, frame[None, None], place[None])
            choice = quantile(jnp.exp(logits - logits.max(axis=1, keepdims=True)), chances[i])
            code = words.choices[place][choice].astype(grid.dtype)
            mark = self._marks(table, code, seen[:, 0], self.binding[place][None])
            return (grid.at[self._cells[frame, place]].set(code), so_far + mark, last), choice

        start = self._grid(words, n).T, jnp.zeros((n, RANK)), jnp.zeros((n, RANK))
        return jax.lax.scan(tile, start, jnp.arange(len(chances)))[1].T.reshape(n, -1, places)

    def _table(self, words: Vocabulary) -> Array:
        """Tiles that look alike start with embeddings alike. The last code is the screen's edge."""
        pixels = words.codebook.astype(jnp.float32)
        pixels = (pixels - pixels.mean()) / (pixels.std() + 1)
        return self.embedding + self.look(jnp.pad(pixels, [(0, 1), (0, 0)]))

    def _marks(self, table: Array, codes: Array, before: Array, binding: Array) -> Array:
        return (codes != before)[..., None] * (table[codes] + 1) * binding

    def _logits(
        self,
        words: Vocabulary,
        table: Array,
        seen: Array,
        sums: tuple[Array, Array],
        frame: Array,
        places: Array,
    ) -> Array:
        """Every array that varies starts with (places, m)."""
        near = table[seen].reshape(*seen.shape[:2], -1)
        where = jnp.broadcast_to(self.place[places][:, None], sums[0].shape)
        x = self.first(jnp.concatenate([near, where, *map(jnp.arcsinh, sums)], axis=-1))
        x = nn.relu(self.norm(x + self.frame[frame]))
        wanted, copying = jnp.split(self.head(x + nn.relu(self.hidden(x))), [RANK], axis=-1)
        choices = words.choices[places].astype(seen.dtype)
        logits = jnp.einsum("pmr,pcr->pmc", wanted, table[choices])
        for i in range(COPIED):
            logits += (seen[..., i, None] == choices[:, None]) * copying[..., i, None]
        return logits - RARITY_UNIT * words.rarity[places][:, None]

    def _grid(self, words: Vocabulary, n: int) -> Array:
        """n flattened stacks of backgrounds, each frame inside a border, with two frames before."""
        background = words.choices[:, 0].astype(jnp.int32).reshape(self.side, self.side)
        frame = jnp.pad(background, 1, constant_values=self.codes).ravel()
        return jnp.tile(frame[None], (n, self.frames + 2))

    @property
    def _cells(self) -> Array:
        """Where each (frame, place) is in a grid."""
        grid = np.arange((self.frames + 2) * (self.side + 2) ** 2)
        cells = grid.reshape(-1, self.side + 2, self.side + 2)[2:, 1:-1, 1:-1]
        return jnp.asarray(cells.reshape(self.frames, -1))

    @property
    def _offsets(self) -> Array:
        return jnp.asarray(np.array(SEEN) @ [(self.side + 2) ** 2, self.side + 2, 1])


def _sums_before(marks: Array, side: int) -> Array:
    """Over the earlier places of each frame: whole rows, then this row. `cumsum` is slow on CPU."""
    rows = marks.reshape(-1, side, side, marks.shape[-1])
    before = np.tri(side, k=-1, dtype="float32")
    above = jnp.einsum("ij,njr->nir", before, rows.sum(axis=2))
    return (above[:, :, None] + jnp.einsum("ij,nyjr->nyir", before, rows)).reshape(marks.shape)
