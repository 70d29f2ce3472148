"""Continual reinforcement learning in JAX. `docs/api.md` lists the public names.

They are imported on first use, so that `grim-jax --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grim_jax import analysis, figures, losses, statistics
    from grim_jax.analysis import ntk, sparsity
    from grim_jax.api import evaluate, export, load, report, run, sweep
    from grim_jax.config.files import preset
    from grim_jax.envs.gymnasium import gymnasium_family
    from grim_jax.envs.gymnax import gymnax_family
    from grim_jax.errors import InputError
    from grim_jax.execution.states import collect_states
    from grim_jax.generators.base import Context
    from grim_jax.generators.gan import GAN
    from grim_jax.networks.activations import ElephantLayer, elephant
    from grim_jax.networks.own import FlaxNetwork
    from grim_jax.pipeline.methods import Method
    from grim_jax.policy import Policy, load_policy
    from grim_jax.results.run import Run
    from grim_jax.results.tables import Tables, load_tables

_MODULES = ("analysis", "figures", "losses", "statistics")
_HOMES = {
    "GAN": "generators.gan",
    "Context": "generators.base",
    "ElephantLayer": "networks.activations",
    "FlaxNetwork": "networks.own",
    "InputError": "errors",
    "Method": "pipeline.methods",
    "Policy": "policy",
    "Run": "results.run",
    "Tables": "results.tables",
    "collect_states": "execution.states",
    "elephant": "networks.activations",
    "evaluate": "api",
    "export": "api",
    "gymnasium_family": "envs.gymnasium",
    "gymnax_family": "envs.gymnax",
    "load": "api",
    "load_policy": "policy",
    "load_tables": "results.tables",
    "ntk": "analysis",
    "preset": "config.files",
    "report": "api",
    "run": "api",
    "sparsity": "analysis",
    "sweep": "api",
}

__all__ = [
    "GAN",
    "Context",
    "ElephantLayer",
    "FlaxNetwork",
    "InputError",
    "Method",
    "Policy",
    "Run",
    "Tables",
    "analysis",
    "collect_states",
    "elephant",
    "evaluate",
    "export",
    "figures",
    "gymnasium_family",
    "gymnax_family",
    "load",
    "load_policy",
    "load_tables",
    "losses",
    "ntk",
    "preset",
    "report",
    "run",
    "sparsity",
    "statistics",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"grim_jax.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"grim_jax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'grim_jax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
