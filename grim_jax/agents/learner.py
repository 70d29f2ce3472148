"""Gradient descent on a policy, and when it is due."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jax import Array

from grim_jax.agents.config import LearnerConfig
from grim_jax.agents.soap import scale_by_soap
from grim_jax.networks.convolution import precision
from grim_jax.policy import Policy
from grim_jax.stage import Params


class Learner(NamedTuple):
    policy: Policy
    optimiser_state: optax.OptState
    trainable: Params = None
    """Which weights may change. By default, all."""


class Penalty(Protocol):
    """A pytree that holds the weights back."""

    def penalty(self, params: Params) -> Array: ...


class Replayed(Protocol):
    """A pytree of earlier games' experience, to learn from again."""

    def loss(self, policy: Policy, target: Policy, key: Array, n: int) -> Array: ...


class Earlier(NamedTuple):
    """What a reinforcement learner brings from earlier games. A teacher brings nothing."""

    params: Params
    trainable: Params = None
    replayed: Replayed | None = None
    penalties: tuple[Penalty, ...] = ()

    def loss(self, policy: Policy, target: Policy, key: Array, n: int) -> Array:
        """What it adds to the loss on n transitions of the current game."""
        terms = [each.penalty(policy.params) for each in self.penalties]
        terms += [] if self.replayed is None else [self.replayed.loss(policy, target, key, n)]
        return sum(terms, jnp.zeros(()))


def start_learner(config: LearnerConfig, policy: Policy, earlier: Earlier | None = None) -> Learner:
    policy = policy.replace(params=earlier.params) if earlier else policy
    return Learner(policy, _optimiser(config).init(policy.params), earlier and earlier.trainable)


def descend(
    config: LearnerConfig, learner: Learner, loss: Callable[[Params], Array], steps: Array
) -> tuple[Learner, Array]:
    """One update on `loss`, at the learning rate for `steps` steps into the stage."""
    with precision(config.precision):
        value, gradient = jax.value_and_grad(loss)(learner.policy.params)
    return follow(config, learner, gradient, steps), value


def follow(config: LearnerConfig, learner: Learner, gradient: Params, steps: Array) -> Learner:
    """`descend`, with the gradient already known."""
    policy = learner.policy
    # One factor, unlike optax's clipping, fuses with the update and so saves a pass over memory.
    norm = jnp.sqrt(sum(jnp.vdot(g, g) for g in jax.tree.leaves(gradient)))
    factor = config.max_gradient_norm / jnp.maximum(norm, config.max_gradient_norm)
    gradient = jax.tree.map(lambda g: factor * g, gradient)
    direction, optimiser_state = _optimiser(config).update(gradient, learner.optimiser_state)
    # XLA would work the schedule out again for every weight.
    rate = jax.lax.optimization_barrier(learning_rate(config, steps))
    params = jax.tree.map(lambda w, d: w - rate * d, policy.params, direction)
    if learner.trainable is not None:  # Masking the gradient would not do: SOAP mixes weights.
        params = jax.tree.map(jnp.where, learner.trainable, params, policy.params)
    return Learner(policy.replace(params=params), optimiser_state, learner.trainable)


def learning_rate(config: LearnerConfig, steps: Array) -> Array:
    done = jnp.minimum(steps / config.steps, 1)
    shares = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + jnp.cos(jnp.pi * done)) / 2}
    return config.learning_rate * jnp.asarray(shares[config.schedule])


def updates_due(config: LearnerConfig, iteration: Array, after: int = 0) -> tuple[Array, Array]:
    """The range of updates that fall in this iteration, past step `after`.

    Update u is due once (u + 1) x `update_period` steps are taken, so none is lost when the
    period and the number of envs do not divide each other.
    """
    before = iteration * config.envs
    return (
        jnp.maximum(before, after) // config.update_period,
        jnp.maximum(before + config.envs, after) // config.update_period,
    )


def _optimiser(config: LearnerConfig) -> optax.GradientTransformation:
    scale = {
        "rmsprop": optax.scale_by_rms(
            config.rmsprop_decay, config.rmsprop_eps, config.rmsprop_start
        ),
        "adam": optax.scale_by_adam(),
        "radam": optax.scale_by_radam(),
        "soap": scale_by_soap(),
    }
    return scale[config.optimiser]
