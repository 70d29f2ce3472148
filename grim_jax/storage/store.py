"""Finished stages on disk, one folder per stage and seed. A folder appears whole or not at all."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from grim_jax.errors import InputError
from grim_jax.files import read_archive, replace_file, write_archive
from grim_jax.stage import Params
from grim_jax.storage.arrays import Damaged, drafting, read_arrays, reading, write_arrays
from grim_jax.storage.checkpoints import unfinished
from grim_jax.storage.records import Reading, Record, Result, Score


class Store:
    """The `stages` folder of a run."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def path(self, key: str) -> Path:
        """A stage's folder, which also holds its checkpoints while it trains."""
        return self._root / key

    def has(self, key: str, seed: int) -> bool:
        return self._path(key, seed).is_dir()

    def save(self, key: str, results: Mapping[int, Result]) -> None:
        """Store a batch of seeds, all or none: one retrained alone would round differently."""
        with drafting(self.path(key) / "finished") as draft:
            for seed, result in results.items():
                _write(draft / f"seed-{seed}", result)
        self.tidy(key)

    def tidy(self, key: str = "*") -> None:
        """Put finished batches in place, and drop the checkpoints that they make needless."""
        for batch in self._root.glob(f"{key}/finished"):
            for folder in batch.iterdir():
                folder.rename(batch.parent / folder.name)
            stage = batch.parent.name
            waiting = [saved.seeds for saved in unfinished(batch.parent)]
            if all(any(self.has(stage, seed) for seed in seeds) for seeds in waiting):
                for checkpoints in batch.parent.glob("batch-*"):
                    shutil.rmtree(checkpoints)
            batch.rmdir()

    def note_divergence(self, key: str, seeds: Sequence[int], message: str) -> None:
        replace_file(self.path(key) / "diverged.txt", f"seeds {list(seeds)}\n{message}\n")

    def divergence(self, key: str, seeds: Sequence[int] | None = None) -> str | None:
        """Why the stage failed, if it did so for just this batch, which would fail again."""
        if not (path := self.path(key) / "diverged.txt").exists():
            return None
        batch, _, message = path.read_text("utf-8", "replace").strip().partition("\n")
        return message if seeds is None or batch == f"seeds {list(seeds)}" else None

    def record(self, key: str, seed: int) -> Record:
        path = self._path(key, seed) / "record.json"
        try:
            with reading(path):
                facts = json.loads(path.read_bytes())
            scores = [Score(**row) for row in facts.pop("scores")]
            training = [Reading(**row) for row in facts.pop("training")]
            return Record(scores=scores, training=training, **facts)
        except (Damaged, KeyError, TypeError, AttributeError) as error:
            raise _damaged(path) from error

    def weights(self, key: str, seed: int) -> Params:
        """NumPy arrays in nested dicts, whichever device wrote them."""
        if not self.record(key, seed).bytes:
            return {}
        path = self._path(key, seed) / "weights"
        try:
            return read_arrays(path)
        except Damaged as error:
            raise _damaged(path) from error

    def samples(self, key: str, seed: int) -> dict[str, np.ndarray]:
        path = self._path(key, seed) / "samples.npz"
        return (
            read_archive(path, "samples for figures, which you may delete") if path.exists() else {}
        )

    def _path(self, key: str, seed: int) -> Path:
        return self.path(key) / f"seed-{seed}"


def _write(folder: Path, result: Result) -> None:
    folder.mkdir()
    leaves = jax.tree.leaves(result.weights)
    if leaves:
        write_arrays(folder / "weights", jax.tree.map(np.asarray, result.weights))
        back = jax.tree.leaves(read_arrays(folder / "weights"))
        if len(back) != len(leaves) or not all(map(np.array_equal, _bits(back), _bits(leaves))):
            raise Damaged
    if result.samples:
        write_archive(folder / "samples.npz", result.samples)
    record = result.record._replace(bytes=sum(leaf.nbytes for leaf in leaves))._asdict()
    for table in ("scores", "training"):
        record[table] = [row._asdict() for row in record[table]]
    (folder / "record.json").write_text(json.dumps(record))


def _bits(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in arrays]


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Delete {path.parent} and repeat the run to retrain it")
