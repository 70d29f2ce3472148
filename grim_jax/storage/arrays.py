"""Dicts of arrays on disk. All use of Orbax is here."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orbax.checkpoint as ocp

from grim_jax.errors import RunError
from grim_jax.stage import PyTree

_BAD_CONTENT = re.compile("DATA_LOSS|OUT_OF_RANGE|NOT_FOUND|FAILED_PRECONDITION")
"""TensorStore's codes for a file that is corrupt, cut short or missing."""


class Damaged(Exception):
    """Stored bytes are wrong or gone, so reading them again cannot help."""


def write_arrays(path: Path, arrays: PyTree) -> None:
    with _plainly_named(path) as plain, ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.save(plain, arrays)


def read_arrays(path: Path) -> PyTree:
    """What NumPy arrays were written, whichever device they came from."""
    with _plainly_named(path) as plain, reading(path), ocp.PyTreeCheckpointer() as checkpointer:
        return checkpointer.restore(plain)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Tell proven damage from a failure that may pass, such as of memory or of the network."""
    try:
        yield
    except (Damaged, RunError):
        raise
    except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise Damaged from error
    except Exception as error:  # Orbax and TensorStore raise plain `Exception` too.
        text = str(error)
        if _BAD_CONTENT.search(text) and not re.search(r"OS error (?!2\b)", text):
            raise Damaged from error
        raise RunError(
            f"cannot read {path}: {type(error).__name__}: {text.partition(' [')[0]}. "
            "Nothing was changed, so repeat the command once the cause has passed"
        ) from error


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes `path` in one move, or else is removed."""
    draft = path.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
        yield draft
        draft.rename(path)
    except (OSError, ValueError, Damaged) as error:  # TensorStore's full disk is a ValueError.
        cause = getattr(error, "strerror", None) or str(error).partition(" [")[0]
        raise RunError(
            f"cannot write to {path.parent}: {cause or 'it does not read back'}. Is the disk "
            "full? What was saved before is intact, so make room and repeat the command"
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """The same place, through a link. Orbax reads a path as a glob and as a URL."""
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, "link")).symlink_to(path.parent.resolve(), target_is_directory=True)
        yield link / path.name
