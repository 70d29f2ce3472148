"""The Elephant activation (Lan, Vasan and Mahmood, arXiv 2509.19159), alone and as a layer."""

import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from grim_jax.errors import InputError
from grim_jax.networks.convolution import dense_product

CLASSICAL: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    "tanh": jnp.tanh,
    "sigmoid": nn.sigmoid,
    "elu": nn.elu,
}


def elephant(x: ArrayLike, a: ArrayLike = 1.0, h: ArrayLike = 1.0, d: ArrayLike = 4) -> Array:
    """h / (1 + |x / a|^d): a bump whose value and slope both vanish away from 0.

    Args:
        a: The half-width, above 0.
        h: The height.
        d: The steepness of the sides, at least 1.
    """
    _require("a", a, lambda a: a > 0, "above 0")
    _require("d", d, lambda d: d >= 1, "at least 1")
    x, a, h = jnp.broadcast_arrays(jnp.asarray(x), a, h)
    dtype = jnp.result_type(x, a, h, d, 1.0)
    # Slopes divide by squares, and in half precision the square of a small `a` is 0.
    x, a, h = (v.astype(jnp.promote_types(dtype, jnp.float32)) for v in (x, a, h))
    if isinstance(d, int | float) and d % 2 == 0:
        return (h * _even_bump(x, a, int(d))).astype(dtype)
    # The textbook form overflows in |x / a|^d, and its slope is then NaN. Outside the bump we
    # take the power of the inverse ratio instead, so no power exceeds 1.
    inside = jnp.abs(x) <= a
    power = jnp.abs(jnp.where(inside, x, a) / jnp.where(inside, a, x)) ** d
    return (h * (jnp.where(inside, 1, power) / (1 + power))).astype(dtype)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _even_bump(x: Array, a: Array, d: int) -> Array:
    """The usual case. It is smooth at 0, and has no branch, which would slow its slope on CPU."""
    return 1 / (1 + (x / a) ** d)


@_even_bump.defjvp
def _even_slope(
    d: int, point: tuple[Array, Array], change: tuple[Array, Array]
) -> tuple[Array, Array]:
    (x, a), (dx, da) = point, change
    # Past this reach the bump is under 1e-33, and the power below would soon overflow.
    reach = a * 2 ** (112 / d)
    u, bump = jnp.clip(x, -reach, reach) / a, _even_bump(x, a, d)
    slope = -d * (u ** (d - 1) * bump) * bump / a
    return bump, slope * dx - (slope * u) * da


def spaced_dense(features: int, spread: float, name: str) -> nn.Dense:
    """A dense layer whose biases start evenly spaced, with standard deviation near `spread`.

    Its weights are uniform on +-1 / sqrt(fan-in). Both follow the Elephant's authors.
    """
    reach = math.sqrt(3) * spread
    return nn.Dense(
        features,
        kernel_init=nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform"),
        bias_init=lambda key, shape, dtype: jnp.linspace(-reach, reach, features, dtype=dtype),
        dot_general=dense_product,
        name=name,
    )


class ElephantLayer(nn.Module):
    """A dense layer with spaced biases, then LayerNorm, then `elephant`.

    Each unit learns its own a and h, as logarithms, starting from the values given.
    """

    features: int
    a: float = 0.2
    h: float = 1.0
    d: float = 4
    spread: float = 0.4
    layer_norm: bool = True
    learn_shape: bool = True

    def __post_init__(self) -> None:
        _require("a", self.a, lambda a: a > 0, "above 0")
        _require("h", self.h, lambda h: h > 0, "above 0")
        _require("d", self.d, lambda d: d >= 1, "at least 1")
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Array) -> Array:
        z = spaced_dense(self.features, self.spread, "dense")(x)
        if self.layer_norm:
            z = nn.LayerNorm(name="norm")(z)
        if not self.learn_shape:
            return elephant(z, self.a, self.h, self.d)
        a, h = (
            jnp.exp(self.param(name, nn.initializers.constant(math.log(start)), (self.features,)))
            for name, start in (("log_a", self.a), ("log_h", self.h))
        )
        return elephant(z, a, h, self.d)


def _require(
    name: str, value: ArrayLike, holds: Callable[[np.ndarray], np.ndarray], wanted: str
) -> None:
    """Check a value, unless it is being traced and so is not known yet."""
    if not isinstance(value, jax.core.Tracer) and not np.all(holds(np.asarray(value))):
        raise InputError(f"the Elephant's {name} must be {wanted}, not {np.min(np.asarray(value))}")
