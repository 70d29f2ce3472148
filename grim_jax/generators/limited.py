"""Real states, compressed into a fixed number of bytes."""

import lzma
import math
from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from grim_jax.errors import InputError
from grim_jax.spec import Spec
from grim_jax.stage import Params


@dataclass(frozen=True)
class LimitedStates:
    """Games share `budget` bytes equally, and each has at most `per_task` states.

    A game is one LZMA stream of its states in random order. Cut short, the stream still gives
    the first of them, so an earlier game makes room without being opened.
    """

    per_task: int
    budget: int

    def pack(self, earlier: Params, states: np.ndarray) -> Params:
        """The earlier games' streams, and one for these states."""
        share = self.budget // (len(earlier) + 1)
        compressor, stream = lzma.LZMACompressor(lzma.FORMAT_ALONE, preset=3), bytearray()
        for state in states:
            data = np.packbits(state) if state.dtype == bool else state
            stream += compressor.compress(data.tobytes())
            if len(stream) >= share:
                break
        latest = np.frombuffer(stream + compressor.flush(), np.uint8)
        streams = {**earlier, f"game_{len(earlier)}": latest}
        return {name: np.asarray(stream)[:share] for name, stream in streams.items()}

    def unpack(self, streams: Params, spec: Spec) -> Params:
        """The weights that `sample` takes: each game's states, and how many of them are real."""
        states = np.zeros((len(streams), self.per_task, *spec.shape), spec.dtype)
        size, counts = math.prod(spec.shape), []
        width = -(-size // 8) if spec.dtype == "bool" else states[0, 0].nbytes
        for game, name in zip(states, sorted(streams), strict=True):
            data = lzma.LZMADecompressor().decompress(np.asarray(streams[name]).tobytes())
            if not (count := len(data) // width):
                raise InputError(f"real-limited cannot fit a state per game in {self.budget} bytes")
            rows = np.frombuffer(data, np.uint8, count * width).reshape(count, width)
            rows = np.unpackbits(rows, axis=1, count=size) if spec.dtype == "bool" else rows
            game[:count] = rows.view(spec.dtype).reshape(count, *spec.shape)
            counts.append(count)
        return {"states": states, "counts": np.array(counts, np.int32)}

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        game_key, row_key = jax.random.split(key)
        game = jax.random.randint(game_key, (n,), 0, len(params["counts"]))
        return params["states"][game, jax.random.randint(row_key, (n,), 0, params["counts"][game])]
