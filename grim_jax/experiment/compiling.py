"""How programs are compiled, and what the commands set for their whole process."""

import ctypes
import os
import platform
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax

_CPU_OPTIONS: dict[str, Any] = {
    # Higher levels take twice as long to compile, and run no faster.
    "xla_backend_optimization_level": 1,
    # YNNPACK is best left to lone products and sums. Its convolutions run at half Eigen's rate.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    ),
}


def program(donate: tuple[int, ...] = ()) -> Callable[[Callable[..., Any]], Any]:
    """`jax.jit` with a static first argument and our options, which wait for the first call."""

    def decorate(function: Callable[..., Any]) -> Any:
        @cache
        def jitted() -> Any:
            return jax.jit(
                function, static_argnums=0, donate_argnums=donate, compiler_options=_options()
            )

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return jitted()(*arguments)

        call.lower = lambda *arguments: jitted().lower(*arguments)  # type: ignore[attr-defined]
        return call

    return decorate


@cache
def _options() -> dict[str, Any]:
    """Those that this XLA knows, and that the user's XLA_FLAGS do not set."""
    options = {}
    for name, value in _CPU_OPTIONS.items():
        if jax.default_backend() == "cpu" and name not in os.environ.get("XLA_FLAGS", ""):
            try:
                jax.jit(lambda: 0).lower().compile({name: value})
                options[name] = value
            except jax.errors.JaxRuntimeError:
                continue
    return options


def keep_freed_memory() -> None:
    """Have glibc reuse freed memory. XLA on CPU allocates its scratch space at every call.

    This lasts for the whole process, so only commands ask for it.
    """
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max, m_arena_max = -1, -4, -8
        for option, value in (m_trim_threshold, 2**31 - 1), (m_mmap_max, 0), (m_arena_max, 1):
            ctypes.CDLL(None).mallopt(option, value)
