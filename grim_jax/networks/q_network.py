"""The Q-network of teachers and of the LTM."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from grim_jax.networks.activations import CLASSICAL, ElephantLayer, spaced_dense
from grim_jax.networks.config import NetworkConfig
from grim_jax.networks.convolution import Conv, Dense
from grim_jax.networks.experts import MixedConv, layout
from grim_jax.spec import Spec
from grim_jax.stage import Params


class QNetwork(nn.Module):
    """Observations, or floats on their scale, to Q-values and each hidden layer's activations."""

    config: NetworkConfig
    spec: Spec

    @nn.compact
    def __call__(self, observations: Array) -> tuple[Array, list[Array]]:
        c = self.config
        x = self.spec.to_unit(observations)
        layouts = layout(observations) if c.experts and c.convolutions(self.spec) else None
        layers = []
        for i, shape in enumerate(c.convolutions(self.spec)):
            if layouts is None:
                x = Conv(*shape, name=f"conv_{i}")(x)
            else:
                x = MixedConv(*shape, c.experts, name=f"conv_{i}")(x, layouts)
            if c.layer_norm == "all":
                x = nn.LayerNorm(name=f"conv_norm_{i}")(x)
            x = nn.relu(x)
            layers.append(x)
        x = x.reshape(len(x), math.prod(x.shape[1:]))
        for i, width in enumerate(c.hidden):
            x = self._dense(x, width, i)
            layers.append(x)
        return nn.Dense(self.spec.actions, name="head")(x), layers

    @nn.nowrap
    def fresh(self, key: Array) -> Params:
        return self.init(key, jnp.zeros((1, *self.spec.shape), self.spec.dtype))["params"]

    def _dense(self, x: Array, width: int, i: int) -> Array:
        c, name = self.config, f"dense_{i}"
        if c.activation == "elephant":
            return ElephantLayer(
                width, c.elephant_a, d=c.elephant_d, spread=c.bias_spread, name=name
            )(x)
        if c.spaced_biases:
            x = spaced_dense(width, c.bias_spread, name)(x)
        else:
            x = Dense(width, name=name)(x)
        if c.layer_norm != "none":
            x = nn.LayerNorm(name=f"dense_norm_{i}")(x)
        return CLASSICAL[c.activation](x)
