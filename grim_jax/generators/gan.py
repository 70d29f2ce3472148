"""WGAN-GP with drift (eq. 6 and 7) and GRIm-RePR's feature critic (eq. 8 and 9)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from grim_jax import frozen, settings
from grim_jax.errors import InputError
from grim_jax.generators.base import Context
from grim_jax.generators.config import GeneratorConfig
from grim_jax.losses import critic_loss, generator_loss
from grim_jax.networks.convolution import precision
from grim_jax.networks.gan import ConvGenerator, Critic, DenseGenerator
from grim_jax.spec import Spec
from grim_jax.stage import Params

REVISION = 1
"""Raise it when a change to the code changes the GAN's results."""
REFERENCE_LATENTS = 256
"""How many fixed latents give batch norm its statistics when sampling."""


class GANState(NamedTuple):
    """What is thrown away when training ends."""

    generator: Params
    """The weights being trained. `params` is their moving average."""
    critics: dict[str, Params]
    generator_optimiser: optax.OptState
    critic_optimiser: optax.OptState
    updates: Array


@dataclass(frozen=True, init=False)
class GAN(settings.Traced):
    """A `Generator`. Its keywords are the `generator` settings; `beta=0` gives plain RePR."""

    config: GeneratorConfig

    def __init__(self, **changes: object) -> None:
        object.__setattr__(self, "config", settings.override(GeneratorConfig(), changes))

    def init(self, key: Array, context: Context) -> tuple[Params, GANState]:
        keys = iter(jax.random.split(key, 3))
        latents = jnp.zeros((2, self.config.latents))
        weights = self._generator(context.spec).init(next(keys), latents)["params"]
        if "background" in weights:
            states = context.spec.to_unit(context.sample(jax.random.fold_in(key, 3), 256))
            usual = jnp.median(states, axis=0) if self.config.sparse else states.mean(axis=0)
            weights = {**weights, "background": jnp.arctanh(usual.clip(-0.99, 0.99))}
        views = self._views(jnp.zeros((1, *context.spec.shape)), context)
        critics = {
            name: self._critic(name, context.spec).init(next(keys), view)
            for name, view in views.items()
        }
        adam = self._optimiser
        return weights, GANState(
            weights, critics, adam.init(weights), adam.init(critics), jnp.int32(0)
        )

    def step(
        self, params: Params, state: GANState, key: Array, context: Context
    ) -> tuple[Params, GANState, dict[str, Array]]:
        """Update the critics, then update the generator against the new critics."""
        with precision(self.config.precision):
            return self._step(params, state, key, context)

    def _step(
        self, params: Params, state: GANState, key: Array, context: Context
    ) -> tuple[Params, GANState, dict[str, Array]]:
        c, spec = self.config, context.spec
        real_key, latent_key, mix_key, real_noise, fake_noise = jax.random.split(key, 5)
        latents = self._latents(latent_key, c.batch_size)
        mix = jax.random.uniform(mix_key, (c.batch_size,))

        def imagine(weights: Params) -> dict[str, Array]:
            states, _ = self._generator(spec).apply({"params": weights}, latents, mutable=True)
            return centred(self._views(states, context, fake_noise))

        def centred(views: dict[str, Array]) -> dict[str, Array]:
            if not (c.sparse and "background" in params):
                return views
            usual = (jnp.tanh(params["background"][None]) + 1) * spec.high / 2
            return jax.tree.map(jnp.subtract, views, self._views(usual, context))

        real = centred(self._views(context.sample(real_key, c.batch_size), context, real_noise))
        fake, back_to_weights = jax.vjp(imagine, state.generator)

        def judge(critics: dict[str, Params], name: str) -> Callable[[Array], Array]:
            return lambda x: jnp.asarray(self._critic(name, spec).apply(critics[name], x))

        def critics_loss(critics: dict[str, Params]) -> tuple[Array, dict[str, Array]]:
            losses = {
                f"{name}_critic_loss": critic_loss(
                    judge(critics, name),
                    real[name],
                    fake[name],
                    mix,
                    penalty=c.penalty,
                    drift=c.drift,
                )
                for name in critics
            }
            return jnp.stack(list(losses.values())).sum(), losses

        gradient, metrics = jax.grad(critics_loss, has_aux=True)(state.critics)
        updates, critic_optimiser = self._optimiser.update(gradient, state.critic_optimiser)
        critics: Params = optax.apply_updates(state.critics, updates)

        def fooling_loss(fake: dict[str, Array]) -> Array:
            scores = {name: judge(critics, name)(fake[name]) for name in critics}
            return generator_loss(scores["image"], scores.get("feature"), beta=c.beta)

        loss, gradient = jax.value_and_grad(fooling_loss)(fake)
        (gradient,) = back_to_weights(gradient)
        updates, generator_optimiser = self._optimiser.update(gradient, state.generator_optimiser)
        weights = optax.apply_updates(state.generator, updates)
        # The average is short at first, so that the untrained weights fade from it.
        decay = jnp.minimum(c.average, state.updates / (state.updates + 10))
        return (
            optax.incremental_update(weights, params, 1 - decay),
            GANState(weights, critics, generator_optimiser, critic_optimiser, state.updates + 1),
            {"generator_loss": loss, **metrics},
        )

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        return self.decode(params, self._latents(key, n), spec)

    def decode(self, params: Params, latents: Array, spec: Spec) -> Array:
        """The state of each latent, whatever else is in the batch.

        Batch norm takes its statistics from fixed latents under these very weights. A running
        mean would lag behind them.
        """
        network = self._generator(spec)
        reference = self._latents(jax.random.key(0), REFERENCE_LATENTS)
        _, variables = network.apply({"params": params}, reference, mutable=True)
        return spec.quantise(jnp.asarray(network.apply(variables, latents, stored_statistics=True)))

    def stage_identity(self) -> object:
        """For a user's method that holds this GAN."""
        return "GAN", REVISION, frozen.changed(self.config, "generator")

    def _views(self, states: Array, context: Context, key: Array | None = None) -> dict[str, Array]:
        """What each critic sees. The generator's gradient flows through the frozen LTM."""
        c = self.config
        image = states = states.astype(jnp.float32)
        if key is not None and _is_on(c.input_noise):
            image += jax.random.uniform(key, states.shape, float, -c.input_noise, c.input_noise)
        views = {"image": context.spec.to_unit(image)}
        if _is_on(c.beta):
            if context.ltm is None:
                raise InputError("the feature critic needs context.ltm: give one, or set beta=0")
            views["feature"] = context.ltm.features(context.ltm.params, states, c.feature_layer)
        return views

    def _latents(self, key: Array, n: int) -> Array:
        return jax.random.uniform(key, (n, self.config.latents), minval=-1)

    def _generator(self, spec: Spec) -> nn.Module:
        if spec.is_screen:
            c = self.config
            return ConvGenerator(c.channels, spec, c.background, c.sparse)
        return DenseGenerator(self.config.hidden, spec)

    def _critic(self, name: str, spec: Spec) -> Critic:
        if name == "image" and spec.is_screen:
            return Critic(channels=self.config.critic_channels)
        return Critic(hidden=self.config.critic_hidden)

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        return optax.adam(self.config.learning_rate, b1=0.0, b2=0.99)


def _is_on(weight: float | Array) -> bool:
    """The driver passes a setting as an array, unless it is 0."""
    return isinstance(weight, Array) or weight > 0
