"""Real states, compressed into a fixed number of bytes that games share equally.

A game is one LZMA stream of its states in random order. Cut short, the stream still gives the
first of them, so an earlier game makes room without being opened.
"""

import lzma
import math
from collections.abc import Iterator, Mapping

import numpy as np

from grim_jax.spec import Spec

PIECE_BYTES = 2**24
"""About how much is unpacked at a time."""


def pack(
    earlier: Mapping[str, np.ndarray], states: np.ndarray, budget: int
) -> dict[str, np.ndarray]:
    """The earlier games' streams, and one for these states."""
    share = budget // (len(earlier) + 1)
    compressor, stream = lzma.LZMACompressor(lzma.FORMAT_ALONE, preset=3), bytearray()
    for state in states:
        data = np.packbits(state) if state.dtype == bool else state
        stream += compressor.compress(data.tobytes())
        if len(stream) >= share:
            break
    latest = np.frombuffer(stream + compressor.flush(), np.uint8)
    streams = {**earlier, f"game_{len(earlier)}": latest}
    return {name: np.asarray(stream)[:share] for name, stream in streams.items()}


def unpack(stream: np.ndarray, spec: Spec) -> Iterator[np.ndarray]:
    """A stream's whole states, in pieces."""
    size = math.prod(spec.shape)
    width = -(-size // 8) if spec.dtype == "bool" else size * np.dtype(spec.dtype).itemsize
    reader, data = lzma.LZMADecompressor(), np.asarray(stream).tobytes()
    while not reader.eof:
        piece, data = reader.decompress(data, width * max(1, PIECE_BYTES // width)), b""
        if not (count := len(piece) // width):
            return
        rows = np.frombuffer(piece, np.uint8, count * width).reshape(count, width)
        rows = np.unpackbits(rows, axis=1, count=size) if spec.dtype == "bool" else rows
        yield rows.view(spec.dtype).reshape(count, *spec.shape)
