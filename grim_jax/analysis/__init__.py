"""Why a network forgets: its neural tangent kernel (NTK), and its sparsity."""

from grim_jax.analysis.kernels import action_ntk, cosine_ntk, gradient_interference, ntk, ntk_shares
from grim_jax.analysis.properties import ntk_properties, sgd_step_change
from grim_jax.analysis.sparseness import gradient_sparsity, network_sparsity, sparsity
from grim_jax.analysis.spectrum import ntk_product, ntk_spectrum

__all__ = [
    "action_ntk",
    "cosine_ntk",
    "gradient_interference",
    "gradient_sparsity",
    "network_sparsity",
    "ntk",
    "ntk_product",
    "ntk_properties",
    "ntk_shares",
    "ntk_spectrum",
    "sgd_step_change",
    "sparsity",
]
