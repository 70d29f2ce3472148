"""The GAN's networks: the paper's convolutional ones for Atari, and dense ones for the rest."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.networks.convolution import Conv, ConvTranspose, Dense
from grim_jax.spec import Spec


class ConvGenerator(nn.Module):
    """Latents to 84 x 84 frames, as floats in [0, 255]."""

    channels: tuple[int, ...]
    spec: Spec
    background: bool = False
    """Whether each pixel has a bias of its own."""
    sparse: bool = False
    """Whether that bias is fixed, and small departures from it are damped."""

    @nn.compact
    def __call__(self, latents: Array, stored_statistics: bool = False) -> Array:
        def activate(x: Array) -> Array:
            # With no momentum, the stored statistics are exactly those of the last batch.
            return nn.relu(nn.BatchNorm(stored_statistics, momentum=0.0)(x))

        x = Dense(7 * 7 * self.channels[0])(latents)
        x = activate(x.reshape(-1, 7, 7, self.channels[0]))
        for channels, stride in zip(self.channels[1:], (3, 2, 2), strict=False):
            x = activate(ConvTranspose(channels, 5, stride)(x))
        if (rest := self.spec.shape[0] // x.shape[1]) > 1:
            x = ConvTranspose(self.spec.shape[-1], 2 * rest, rest)(x)
        else:
            x = Conv(self.spec.shape[-1], 5, 1, "SAME")(x)
        if self.background or self.sparse:
            background = self.param("background", nn.initializers.zeros, self.spec.shape)[None]
            x = _damp(x) + jax.lax.stop_gradient(background) if self.sparse else x + background
        return (jnp.tanh(x) + 1) * self.spec.high / 2


def _damp(x: Array) -> Array:
    """Nearly flat within 1 of zero, and nearly `x` beyond 6. The leak keeps a gradient."""
    return x * (0.03 + x * x / (x * x + 9))


class DenseGenerator(nn.Module):
    """Latents to states, as floats on the observation's scale."""

    hidden: tuple[int, ...]
    spec: Spec

    @nn.compact
    def __call__(self, latents: Array, stored_statistics: bool = False) -> Array:
        x = latents
        for width in self.hidden:
            x = nn.relu(nn.LayerNorm()(Dense(width)(x)))
        if self.spec.dtype == "float32":
            return Dense(math.prod(self.spec.shape))(x).reshape(-1, *self.spec.shape)
        # Nearly every MinAtar flag is off, so flags start off.
        bias = nn.initializers.constant(-3.0)
        x = nn.sigmoid(Dense(math.prod(self.spec.shape), bias_init=bias)(x))
        return self.spec.high * x.reshape(-1, *self.spec.shape)


class Critic(nn.Module):
    """One score per item. It has no normalisation: batch statistics would break the penalty."""

    channels: tuple[int, ...] = ()
    hidden: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for i, channels in enumerate(self.channels):
            x = nn.leaky_relu(Conv(channels, 5, 2 if i else 3, "SAME")(x), 0.2)
        x = x.reshape(len(x), -1)
        for width in self.hidden:
            x = nn.leaky_relu(Dense(width)(x), 0.2)
        return nn.Dense(1)(x)[:, 0]
