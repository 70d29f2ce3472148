"""Gradient descent on a policy, and when it is due."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from grim_jax.agents.config import LearnerConfig
from grim_jax.agents.soap import scale_by_soap
from grim_jax.policy import Policy
from grim_jax.stage import Params


class Learner(NamedTuple):
    policy: Policy
    optimiser_state: optax.OptState


def start_learner(config: LearnerConfig, policy: Policy) -> Learner:
    return Learner(policy, _optimiser(config).init(policy.params))


def descend(
    config: LearnerConfig, learner: Learner, loss: Callable[[Params], Array], steps: Array
) -> tuple[Learner, Array]:
    """One update on `loss`, at the learning rate for `steps` steps into the stage."""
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
    rate = learning_rate(config, steps)
    params = jax.tree.map(lambda w, d: w - rate * d, policy.params, direction)
    return Learner(policy.replace(params=params), optimiser_state)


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
