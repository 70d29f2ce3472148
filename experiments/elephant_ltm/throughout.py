"""The quickstart's LTM, with Elephant units in its convolution as well as its dense layer."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from grim_jax import ElephantLayer
from grim_jax.spec import MINATAR


class Throughout(nn.Module):
    """The convolution is one Elephant layer, shared between all 3 x 3 patches."""

    a: float
    convolution_a: float

    @nn.compact
    def __call__(self, x: Array) -> Array:
        side = x.shape[1] - 2
        taps = [x[:, i : i + side, j : j + side] for i in range(3) for j in range(3)]
        x = ElephantLayer(16, self.convolution_a, name="conv_0")(jnp.concatenate(taps, -1))
        x = ElephantLayer(128, self.a, name="dense_0")(x.reshape(len(x), -1))
        return nn.Dense(MINATAR.actions, name="head")(x)
