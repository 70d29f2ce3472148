"""Single files, written in one move and read back with a plain message if they are damaged."""

import io
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from grim_jax.errors import InputError, RunError


def replace_file(path: Path, content: str | bytes) -> None:
    """Write in one move, so that neither a reader nor a full disk meets half a file."""
    draft = path.with_name(f".{path.name[:50]}.{os.getpid()}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # A folder's name need not be valid text, and a report shows it.
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise RunError(f"cannot write {path}: {error.strerror}") from error


def write_archive(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    replace_file(path, file.getvalue())


def read_archive(path: Path, what: str) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot open {path} as {what}: {error}") from None
