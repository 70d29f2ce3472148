"""Checkpoints of a stage in progress. A batch of seeds is saved as one and resumes as one."""

import json
import shutil
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from grim_jax.errors import RunError
from grim_jax.stage import PyTree
from grim_jax.storage.arrays import Damaged, drafting, read_arrays, reading, write_arrays

KEEP = 2
"""The older checkpoint stands in if the newer is damaged."""


class Saved(NamedTuple):
    """What a checkpoint says beside its arrays."""

    seeds: list[int]
    seconds: float
    checksum: list[int]
    progress: dict[str, PyTree]
    """Whatever the caller saved, as JSON."""


def unfinished(folder: Path) -> list[Saved]:
    """The newest undamaged account of each batch that has a checkpoint in a stage's `folder`."""
    found = []
    for batch in sorted(folder.glob("batch-*")):
        for path in _newest_first(batch):
            try:
                found.append(_saved(path))
                break
            except Damaged:  # Or just replaced by the running process.
                continue
    return found


class Checkpoints:
    """Saves a pytree of arrays with its progress in JSON, every so many seconds."""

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

    def save(self, iteration: int, tree: PyTree, progress: Mapping[str, object]) -> None:
        path = self._path / str(iteration)
        if not path.exists():
            arrays = {str(i): _plain(x) for i, x in enumerate(jax.tree.leaves(tree)) if x.size}
            facts = {"seeds": self._seeds, "seconds": self.seconds, "checksum": _checksum(arrays)}
            with drafting(path) as draft:
                write_arrays(draft / "arrays", arrays)
                text = json.dumps({**progress, **facts})
                (draft / "notes.json").write_text(f"[{zlib.crc32(text.encode())}, {text}]")
        for old in _newest_first(self._path)[KEEP:]:
            _remove(old)
        for damaged in self._path.glob("damaged-*"):
            if int(damaged.name.split("-")[1]) <= iteration:
                _remove(damaged)
        self._saved = time.monotonic()

    def restore(self, like: PyTree) -> tuple[PyTree, dict[str, PyTree]] | None:
        """The newest good checkpoint's tree, shaped as `like`, and its progress."""
        for path in _newest_first(self._path):
            try:
                saved, arrays = _saved(path), read_arrays(path / "arrays")
                if saved.checksum != _checksum(arrays):
                    raise Damaged
            except Damaged:
                aside = path.rename(path.with_name(f"damaged-{path.name}-{time.time_ns()}"))
                self._warn(f"A checkpoint is damaged, and now at {aside}. Going on from before it.")
                continue
            self._started -= saved.seconds
            return _shaped(like, arrays, path), saved.progress
        return None

    def drop(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)


def _newest_first(batch: Path) -> list[Path]:
    saved = [path for path in batch.glob("*") if path.name.isdigit()]
    return sorted(saved, key=lambda path: -int(path.name))


def _saved(path: Path) -> Saved:
    with reading(path):
        content = json.loads((path / "notes.json").read_bytes())
    match content:
        case [checksum, dict(facts)] if checksum == zlib.crc32(json.dumps(facts).encode()):
            return Saved(facts.pop("seeds"), facts.pop("seconds"), facts.pop("checksum"), facts)
    raise Damaged


def _remove(path: Path) -> None:
    """Rename first, so that a kill cannot leave half a checkpoint under a good name."""
    shutil.rmtree(path.with_name("old"), ignore_errors=True)
    shutil.rmtree(path.rename(path.with_name("old")))


def _is_key(leaf: PyTree) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: PyTree) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _shaped(like: PyTree, arrays: Mapping[str, np.ndarray], path: Path) -> PyTree:
    """Arrays are matched with leaves by position, so a stage's state must keep its order."""
    leaves, structure = jax.tree.flatten(like)
    found = []
    for i, wanted in enumerate(leaves):
        leaf: PyTree = arrays.get(str(i)) if wanted.size else np.zeros(wanted.shape, wanted.dtype)
        if leaf is not None and _is_key(wanted):
            leaf = jax.random.wrap_key_data(leaf, impl="threefry2x32")
        if leaf is None or (leaf.shape, leaf.dtype) != (wanted.shape, wanted.dtype):
            raise RunError(
                f"the checkpoint {path} is intact but has other shapes than this stage, perhaps "
                f"from other library versions. Use those, or delete {path.parent} to start it again"
            )
        found.append(leaf)
    return jax.tree.unflatten(structure, found)


def _checksum(arrays: Mapping[str, np.ndarray]) -> list[int]:
    return [zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data) for name in sorted(arrays)]
