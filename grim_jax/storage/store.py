"""Finished stages on disk, one folder per stage and seed. A folder appears whole or not at all."""

import json
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from grim_jax.errors import InputError
from grim_jax.stage import Params
from grim_jax.storage.arrays import drafting, read_arrays, write_arrays
from grim_jax.storage.checkpoints import unfinished


class Score(NamedTuple):
    """One evaluation on one game."""

    step: int
    eval_task: str
    mean_return: float
    std_return: float
    episodes: int
    capped: int
    """Episodes that `eval.max_steps` cut short. They count in the mean."""


class Reading(NamedTuple):
    """The mean of a training metric since its previous reading."""

    step: int
    metric: str
    value: float


class Record(NamedTuple):
    """What a stage measured, for one seed. Each game's last score is that of the kept weights."""

    steps: int = 0
    """Steps taken, which is the setting rounded up to whole iterations."""
    kept_step: int = 0
    scores: Sequence[Score] = ()
    training: Sequence[Reading] = ()
    bytes: int = 0
    """The size of the weights."""
    seconds: float = 0.0
    """Wall time, compiling included, divided among the seeds of the batch."""


class Result(NamedTuple):
    """A finished stage, for one seed."""

    record: Record
    weights: Params = None
    samples: Mapping[str, np.ndarray] = {}
    """A few states for figures. Training never reads them."""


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
            waiting = [notes["seeds"] for notes in unfinished(batch.parent)]
            if all(any(self.has(stage, seed) for seed in seeds) for seeds in waiting):
                self.drop_checkpoints(stage)
            batch.rmdir()

    def drop_checkpoints(self, key: str) -> None:
        for batch in self.path(key).glob("batch-*"):
            shutil.rmtree(batch)

    def record(self, key: str, seed: int) -> Record:
        path = self._path(key, seed) / "record.json"
        try:
            record = Record(**json.loads(path.read_text()))
            rows: Any = record
            return record._replace(
                scores=[Score(**row) for row in rows.scores],
                training=[Reading(**row) for row in rows.training],
            )
        except (OSError, ValueError, TypeError) as error:
            raise _damaged(path) from error

    def weights(self, key: str, seed: int) -> Params:
        """NumPy arrays in nested dicts, whichever device wrote them."""
        if not self.record(key, seed).bytes:
            return {}
        path = self._path(key, seed) / "weights"
        try:
            return read_arrays(path)
        except Exception as error:  # Orbax and TensorStore raise plain `Exception` too.
            raise _damaged(path) from error

    def samples(self, key: str, seed: int) -> dict[str, np.ndarray]:
        path = self._path(key, seed) / "samples.npz"
        try:
            return dict(np.load(path)) if path.exists() else {}
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise _damaged(path) from error

    def _path(self, key: str, seed: int) -> Path:
        return self.path(key) / f"seed-{seed}"


def _write(folder: Path, result: Result) -> None:
    folder.mkdir()
    leaves = jax.tree.leaves(result.weights)
    if leaves:
        write_arrays(folder / "weights", jax.tree.map(np.asarray, result.weights))
    if result.samples:
        np.savez_compressed(folder / "samples.npz", allow_pickle=False, **result.samples)
    record = result.record._replace(bytes=sum(leaf.nbytes for leaf in leaves))._asdict()
    for table in ("scores", "training"):
        record[table] = [row._asdict() for row in record[table]]
    (folder / "record.json").write_text(json.dumps(record))


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Delete {path.parent} and repeat the run to retrain it")
