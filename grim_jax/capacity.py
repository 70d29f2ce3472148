"""Refuse, at once, work that cannot fit in memory."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

import jax

from grim_jax.errors import InputError

ROOT = Path("/")


def limit() -> int:
    """The bytes that the default device can hold. On a CPU, that is what this job may use."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(size for size in (physical, address_space, *_groups(), _slurm()) if size > 0)


def require(size: int, what: str, advice: str, available: int | None = None) -> None:
    if size > (available := available or limit()):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and there is "
            f"{available / 1e9:,.1f} GB. {advice}"
        )


def _groups() -> Iterator[int]:
    """The limits of this process's control group and of those above it, in either version."""
    membership = ROOT / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (inner := Path(group.lstrip("/")), *inner.parents):
                file = ROOT / "sys/fs/cgroup" / controllers / level / name
                if file.exists() and (text := file.read_text().strip()).isdigit():
                    yield int(text)


def _slurm() -> int:
    """A job's allowance, which a cluster may enforce without control groups. 0 if there is none."""
    node, core, cores = (
        int(os.environ.get(f"SLURM_{name}", 0))
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return 2**20 * (node or core * cores)
