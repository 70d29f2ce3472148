"""A residual network as the LTM, for MinAtar's 6 actions."""

import flax.linen as nn

import grim_jax


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        inner = nn.relu(nn.Dense(x.shape[-1])(nn.LayerNorm()(x)))
        return x + nn.Dense(x.shape[-1])(inner)


class Residual(nn.Module):
    actions: int
    width: int = 128

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(self.width)(x.reshape(len(x), -1))
        x = Block()(Block()(x))
        return nn.Dense(self.actions)(nn.relu(x))


residual = grim_jax.Method(base="grim", network=grim_jax.FlaxNetwork(Residual(actions=6)))
