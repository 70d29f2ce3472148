"""Checkpoints of a stage in progress. A batch of seeds is saved as one and resumes as one."""

import json
import shutil
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from grim_jax.storage.arrays import drafting, read_arrays, write_arrays

KEEP = 2
"""The older checkpoint stands in if the newer is damaged."""


def unfinished(folder: Path) -> list[dict[str, Any]]:
    """The newest readable notes of each batch that has a checkpoint in a stage's `folder`."""
    found = []
    for batch in sorted(folder.glob("batch-*")):
        for path in _newest_first(batch):
            try:
                found.append(_notes(path))
                break
            except (OSError, ValueError):  # Damaged, or just replaced by the running process.
                continue
    return found


class Checkpoints:
    """Saves a pytree of arrays with notes in JSON, every so many seconds."""

    def __init__(
        self, folder: Path, seeds: Sequence[int], every: float, warn: Callable[[str], None]
    ) -> None:
        self._path = folder / f"batch-{zlib.crc32(repr(list(seeds)).encode()):08x}"
        self._seeds, self._every, self._warn = list(seeds), every, warn
        self._started = self._saved = time.monotonic()

    @property
    def seconds(self) -> float:
        """The time that the batch has taken, before any resuming included."""
        return time.monotonic() - self._started

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved >= self._every

    def save(self, iteration: int, tree: Any, notes: dict[str, Any]) -> None:
        path = self._path / str(iteration)
        if not path.exists():
            arrays = {str(i): _plain(x) for i, x in enumerate(jax.tree.leaves(tree)) if x.size}
            notes = notes | {"seeds": self._seeds, "seconds": self.seconds}
            with drafting(path) as draft:
                write_arrays(draft / "arrays", arrays)
                text = json.dumps(notes | {"checksum": _checksum(arrays)})
                (draft / "notes.json").write_text(f"[{zlib.crc32(text.encode())}, {text}]")
        for old in _newest_first(self._path)[KEEP:]:
            _remove(old)
        self._saved = time.monotonic()

    def restore(self, like: Any) -> tuple[Any, dict[str, Any]] | None:
        """The newest good checkpoint's tree, shaped as `like`, and its notes."""
        leaves, structure = jax.tree.flatten(like)
        for path in _newest_first(self._path):
            try:
                notes, arrays = _notes(path), read_arrays(path / "arrays")
                if notes["checksum"] != _checksum(arrays):
                    raise ValueError("its checksum differs")
                saved = [_as(x, arrays[str(i)]) if x.size else x for i, x in enumerate(leaves)]
            except Exception:  # Orbax and TensorStore raise plain `Exception` too.
                self._warn(f"The checkpoint {path} is damaged. Going on from before it.")
                _remove(path)
                continue
            self._started -= notes["seconds"]
            return jax.tree.unflatten(structure, saved), notes
        return None


def _newest_first(batch: Path) -> list[Path]:
    saved = [path for path in batch.glob("*") if path.name.isdigit()]
    return sorted(saved, key=lambda path: -int(path.name))


def _notes(path: Path) -> dict[str, Any]:
    checksum, notes = json.loads((path / "notes.json").read_text())
    if checksum != zlib.crc32(json.dumps(notes).encode()):
        raise ValueError("its checksum differs")
    return notes


def _remove(path: Path) -> None:
    """Rename first, so that a kill cannot leave half a checkpoint under a good name."""
    shutil.rmtree(path.with_name("old"), ignore_errors=True)
    shutil.rmtree(path.rename(path.with_name("old")))


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _as(like: Any, array: Any) -> Any:
    leaf = jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array
    if (leaf.shape, leaf.dtype) != (like.shape, like.dtype):
        raise ValueError("it has another shape")
    return leaf


def _checksum(arrays: dict[str, np.ndarray]) -> list[int]:
    return [zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data) for name in sorted(arrays)]
