"""The sine task and the one-hidden-layer networks that the sine experiments share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from grim_jax import ElephantLayer
from grim_jax.networks.activations import CLASSICAL, spaced_dense

HERE = Path(__file__).parent
SEEDS, TUNING_SEEDS = (0, 1, 2, 3, 4), (100, 101, 102, 103, 104)
WIDTH, A, D, SPREAD = 1000, 0.08, 8, 1.28
STREAM, TEST = jnp.linspace(0, 2, 200)[:, None], jnp.linspace(0, 2, 1000)[:, None]
UPDATES_PER_POINT = 10
RATES = tuple(float(f"{10 ** (-k / 8):.2g}") for k in range(16, 49))  # 1e-2 to 1e-6
UNIFORM = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def target(x: Array) -> Array:
    return jnp.sin(jnp.pi * x[:, 0])


class Regressor(nn.Module):
    """`kind` is a classical activation, "relu-control", or "elephant" with any suffix below."""

    kind: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        if self.kind.startswith("elephant"):
            full = self.kind == "elephant-layernorm"
            a = A / 4 if self.kind == "elephant-narrow" else A
            x = ElephantLayer(WIDTH, a, d=D, spread=SPREAD, layer_norm=full, learn_shape=full)(x)
        elif self.kind == "relu-control":
            x = nn.relu(nn.LayerNorm()(spaced_dense(WIDTH, SPREAD, "dense")(x)))
        else:
            x = CLASSICAL[self.kind](nn.Dense(WIDTH, kernel_init=UNIFORM)(x))
        return nn.Dense(1, kernel_init=UNIFORM, use_bias=False)(x)[:, 0]


def error(f: Callable[..., Array], params: Any, x: Array) -> Array:
    return jnp.square(f(params, x) - target(x)).mean()


def adam_steps(f: Callable[..., Array], carry: Any, x: Array, rate: Array, steps: int) -> Any:
    """Fit the sine at `x`. `carry` is the weights and Adam's state."""

    def update(_: Array, carry: Any) -> Any:
        updates, state = optax.adam(rate).update(jax.grad(partial(error, f))(carry[0], x), carry[1])
        return optax.apply_updates(carry[0], updates), state

    return jax.lax.fori_loop(0, steps, update, carry)


def stream(f: Callable[..., Array], params: Any, rate: Array) -> Any:
    """See each point once, in order. Returns the weights after every 10th point."""

    def ten_points(carry: Any, points: Array) -> tuple[Any, Any]:
        def see(carry: Any, x: Array) -> tuple[Any, None]:
            return adam_steps(f, carry, x[None], rate, UPDATES_PER_POINT), None

        carry, _ = jax.lax.scan(see, carry, points)
        return carry, carry[0]

    return jax.lax.scan(
        ten_points, (params, optax.adam(rate).init(params)), STREAM.reshape(-1, 10, 1)
    )[1]


def at(history: Any, index: int) -> Any:
    return jax.tree.map(lambda x: x[index], history)


def over_seeds(trial: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    """`trial(key, rate)` for several seeds at one rate, compiled once."""
    batched = jax.jit(jax.vmap(lambda seed, rate: trial(jax.random.key(seed), rate), (0, None)))
    return lambda seeds, rate: jax.device_get(batched(jnp.array(seeds), rate))
