"""Why a network forgets: its neural tangent kernel (NTK), and its sparsity."""

from grim_jax.analysis.kernels import action_ntk, cosine_ntk, gradient_interference, ntk
from grim_jax.analysis.properties import ntk_properties, sgd_step_change
from grim_jax.analysis.sparseness import gradient_sparsity, network_sparsity, sparsity

__all__ = [
    "action_ntk",
    "cosine_ntk",
    "gradient_interference",
    "gradient_sparsity",
    "network_sparsity",
    "ntk",
    "ntk_properties",
    "sgd_step_change",
    "sparsity",
]
