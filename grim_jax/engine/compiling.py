"""How programs are compiled, and what the commands set for their whole process."""

import ctypes
import gc
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh
from platformdirs import user_cache_dir

from grim_jax.stage import PyTree

CACHE_BYTES = 500_000_000
MAPS = 30_000
"""Linux lets a process map memory in 65,530 places. The rest is room for a stage's programs."""


class Shape(NamedTuple):
    """What a program is compiled for."""

    stage: Any
    mesh: Mesh


def program(donate: tuple[int, ...] = ()) -> Callable[[Callable[..., PyTree]], Any]:
    """`jax.jit` with a `Shape` as its static first argument, and our options for that shape."""

    def decorate(function: Callable[..., PyTree]) -> Any:
        @cache
        def jitted(screens: bool) -> Any:
            return jax.jit(
                function,
                static_argnums=0,
                donate_argnums=donate,
                compiler_options=_options(screens),
            )

        def suited(shape: Shape) -> Any:
            spec = getattr(getattr(shape.stage, "env", shape.stage), "spec", None)
            return jitted(spec is not None and spec.is_screen)

        @wraps(function)
        def call(shape: Shape, *rest: PyTree) -> PyTree:
            return suited(shape)(shape, *rest)

        call.lower = lambda shape, *rest: suited(shape).lower(shape, *rest)  # type: ignore[attr-defined]
        return call

    return decorate


@cache
def _options(screens: bool) -> dict[str, int | str]:
    """Those for CPU that this XLA knows, and that the user's XLA_FLAGS do not set."""
    wanted: dict[str, Any] = {
        # Higher levels take twice as long to compile, and run no faster.
        "xla_backend_optimization_level": 1,
        # YNNPACK is best left to lone products and long sums. It is slower at convolutions.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
        + ",LIBRARY_FUSION_TYPE_REDUCE" * screens,
    }
    options = {}
    for name, value in wanted.items():
        if jax.default_backend() == "cpu" and name not in os.environ.get("XLA_FLAGS", ""):
            try:
                jax.jit(lambda: 0).lower().compile({name: value})
                options[name] = value
            except jax.errors.JaxRuntimeError:
                continue
    return options


@contextmanager
def pinned() -> Iterator[None]:
    """Fix those of JAX's options that would change results, whatever the user's own are."""
    with (
        jax.enable_x64(False),
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
    ):
        yield


def keep_programs() -> None:
    """Have JAX store compiled programs between commands, unless the user has a folder for them.

    Its keys cover its version and the processor's instructions, so machines can share a home.
    """
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", user_cache_dir("grim_jax"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def keep_freed_memory() -> None:
    """Have glibc reuse freed memory. XLA on CPU allocates its scratch space at every call.

    This lasts for the whole process, so only commands ask for it.
    """
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max, m_arena_max = -1, -4, -8
        for option, value in (m_trim_threshold, 2**31 - 1), (m_mmap_max, 0), (m_arena_max, 1):
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """Between stages: a pool of another size rarely fits the gap that the last one left."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_programs() -> None:
    """Between stages: each compiled kernel maps memory, and XLA crashes when it can map no more."""
    if platform.system() == "Linux" and Path("/proc/self/maps").read_bytes().count(b"\n") > MAPS:
        jax.clear_caches()  # type: ignore[no-untyped-call]
        gc.collect()
