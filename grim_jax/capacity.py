"""Refuse, at once, work that cannot fit in memory."""

import os
from pathlib import Path

import jax

from grim_jax.errors import InputError


def limit() -> int:
    """The bytes that the default device can hold. On a CPU, a container's limit counts."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = Path("/sys/fs/cgroup/memory.max")
    allowed = container.read_text().strip() if container.exists() else "max"
    return physical if allowed == "max" else min(physical, int(allowed))


def require(size: int, what: str, advice: str) -> None:
    if size > limit():
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and there is "
            f"{limit() / 1e9:,.1f} GB. {advice}"
        )
