"""Convolutions whose filters depend on the screen's layout (CondConv, Yang et al. 2019).

Games compete for a small network's filters far more than for its dense layers. Here each game
can have filters of its own, for little more arithmetic, and the network is still told no game.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.networks.convolution import convolve_each


def layout(images: Array) -> Array:
    """Where the horizontal and vertical edges lie in the last channel, as unit vectors.

    Sprites barely change it, and two Atari games' layouts are nearly orthogonal.
    """
    frame = images[..., -1].astype(jnp.float32)
    edges = jnp.concatenate([jnp.diff(frame.sum(axis)) for axis in (1, 2)], axis=1)
    return edges * jax.lax.rsqrt(jnp.square(edges).sum(axis=1, keepdims=True) + 1e-6)


class MixedConv(nn.Module):
    """Each image's kernel is a shared one, plus its own weighted sum of the experts'.

    The weights have either sign, so with an expert for each game, one game's kernel can change
    while the others' stay. Under a softmax, games crowd onto the same experts.
    """

    features: int
    size: int
    stride: int
    experts: int

    @nn.compact
    def __call__(self, x: Array, layouts: Array) -> Array:
        unit_length = nn.initializers.normal(self.experts**-0.5)
        shares = nn.Dense(self.experts, False, kernel_init=unit_length, name="router")(layouts)

        def mixed(name: str, start: nn.initializers.Initializer, *shape: int) -> Array:
            own = self.param(f"expert_{name}", nn.initializers.zeros, (self.experts, *shape))
            return self.param(name, start, shape)[None] + jnp.tensordot(shares, own, 1)

        shape = (self.size, self.size, x.shape[-1], self.features)
        kernels = mixed("kernel", nn.initializers.lecun_normal(), *shape)
        biases = mixed("bias", nn.initializers.zeros, self.features)
        return convolve_each(x, kernels, self.stride) + biases[:, None, None]
