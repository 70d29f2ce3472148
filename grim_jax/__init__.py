"""Continual reinforcement learning in JAX. `docs/api.md` lists the public names.

They are imported on first use, so that `grim-jax --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grim_jax import analysis, losses
    from grim_jax.analysis import ntk, sparsity
    from grim_jax.api import Run, load, run
    from grim_jax.config.files import preset
    from grim_jax.errors import InputError
    from grim_jax.execution.states import collect_states
    from grim_jax.generators.base import Context
    from grim_jax.generators.gan import GAN
    from grim_jax.networks.activations import ElephantLayer, elephant
    from grim_jax.pipeline.methods import Method
    from grim_jax.policy import Policy, load_policy

_HOMES = {
    "GAN": "generators.gan",
    "Context": "generators.base",
    "InputError": "errors",
    "Method": "pipeline.methods",
    "Policy": "policy",
    "Run": "api",
    "collect_states": "execution.states",
    "load": "api",
    "load_policy": "policy",
    "preset": "config.files",
    "run": "api",
    "ElephantLayer": "networks.activations",
    "elephant": "networks.activations",
    "ntk": "analysis",
    "sparsity": "analysis",
}

__all__ = [
    "GAN",
    "Context",
    "ElephantLayer",
    "InputError",
    "Method",
    "Policy",
    "Run",
    "analysis",
    "collect_states",
    "elephant",
    "load",
    "load_policy",
    "losses",
    "ntk",
    "preset",
    "run",
    "sparsity",
]


def __getattr__(name: str) -> Any:
    if name in ("analysis", "losses"):
        return importlib.import_module(f"grim_jax.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"grim_jax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'grim_jax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
