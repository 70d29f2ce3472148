"""One process at a time writes to a run folder, and one trains each stage."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from grim_jax.errors import InputError


@contextmanager
def locked(folder: Path, patience: float = 1.0) -> Iterator[None]:
    """Waits that many seconds, as `is_locked` takes the lock for a moment."""
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=patience)
    except Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    if not (folder / ".lock").exists():
        return False
    try:
        with FileLock(folder / ".lock", timeout=0):
            return False
    except OSError as error:  # A folder that we may only read tells us nothing.
        return isinstance(error, Timeout)
