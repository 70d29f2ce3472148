import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import grim_jax

LATENTS, adam = 16, optax.adam(2e-3)
encoder = nn.Sequential([nn.Dense(256), nn.relu, nn.Dense(2 * LATENTS)])
decoder = nn.Sequential([nn.Dense(256), nn.relu, nn.Dense(1000)])  # 10 x 10 x 10 flags


class VAE:
    def init(self, key, context):
        params = decoder.init(key, jnp.zeros(LATENTS))
        encoding = encoder.init(jax.random.fold_in(key, 1), jnp.zeros(1000))
        return params, (encoding, adam.init((params, encoding)))

    def step(self, params, state, key, context):
        batch_key, noise_key = jax.random.split(key)
        x = context.sample(batch_key, 64).reshape(64, -1).astype(float)

        def loss(weights):
            mean, log_std = jnp.split(encoder.apply(weights[1], x), 2, axis=-1)
            z = mean + jnp.exp(log_std) * jax.random.normal(noise_key, mean.shape)
            error = optax.sigmoid_binary_cross_entropy(decoder.apply(weights[0], z), x).sum()
            return (error + ((mean**2 + jnp.exp(2 * log_std) - 1) / 2 - log_std).sum()) / 64

        value, gradient = jax.value_and_grad(loss)((params, state[0]))
        updates, moments = adam.update(gradient, state[1])
        params, encoding = optax.apply_updates((params, state[0]), updates)
        return params, (encoding, moments), {"loss": value}

    def sample(self, params, key, n, spec):
        logits = decoder.apply(params, jax.random.normal(key, (n, LATENTS)))
        return spec.quantise(nn.sigmoid(logits)).reshape(n, *spec.shape)


vae = grim_jax.Method(base="grim", generator=VAE())
