"""Dicts of arrays on disk. All use of Orbax is here."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp

from grim_jax.errors import RunError


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.save(path.resolve(), arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    """What NumPy arrays were written, whichever device they came from."""
    with ocp.PyTreeCheckpointer() as checkpointer:
        return checkpointer.restore(path.resolve())


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes `path` in one move, or else is removed."""
    draft = path.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
        yield draft
        draft.rename(path)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as ValueError.
        cause = getattr(error, "strerror", None) or str(error).partition(" [")[0]
        raise RunError(
            f"cannot write to {path.parent}: {cause}. Is the disk full? What was saved before "
            "is intact, so make room and repeat the command"
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
