"""The papers' equations as small functions on arrays. Numbers are those of GRIm-RePR."""

from collections.abc import Callable
from typing import Literal

import chex
import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.errors import unknown

__all__ = ["critic_loss", "dqn_loss", "generator_loss", "ltm_loss", "normalise_targets"]


def dqn_loss(
    q: Array,
    action: Array,
    *,
    reward: Array,
    terminal: Array,
    q_next: Array,
    discount: float,
    valid: Array | None = None,
) -> Array:
    """Mean squared one-step error (eq. 1 and 2).

    Args:
        q: The online network's Q-values, shape (transitions, actions).
        terminal: True endings. A time limit is not one: it bootstraps.
        q_next: The target network's Q-values for the next states.
        valid: The transitions that count. By default, all.
    """
    chex.assert_equal_shape([q, q_next])
    chex.assert_equal_shape([action, reward, terminal])
    target = reward + discount * jnp.where(terminal, 0, q_next.max(axis=-1))
    return regression_loss(q, action, target, valid)


def regression_loss(q: Array, action: Array, target: Array, valid: Array | None) -> Array:
    """Mean squared error between the taken actions' Q-values and fixed targets (eq. 1)."""
    chex.assert_shape([action, target], q.shape[:1])
    taken = jnp.take_along_axis(q, action[:, None], axis=-1)[:, 0]
    weight = jnp.ones_like(taken) if valid is None else valid
    error = jnp.square(taken - jax.lax.stop_gradient(target))
    return (weight * error).sum() / jnp.maximum(weight.sum(), 1)


def lambda_returns(
    *, reward: Array, terminal: Array, done: Array, value: Array, discount: float, trace: float
) -> Array:
    """Peng's Q(lambda) targets for a rollout, time first (Gallici et al. 2024).

    Args:
        done: Where the game ends, by a true ending or by the time limit. The trace stops there.
        value: The largest Q-value of the state that each step led to.
        trace: Lambda.
    """
    chex.assert_equal_shape([reward, terminal, done, value])

    def back(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        reward, terminal, done, value = step
        future = jnp.where(done, value, (1 - trace) * value + trace * later)
        now = reward + discount * jnp.where(terminal, 0, future)
        return now, now

    return jax.lax.scan(back, value[-1], (reward, terminal, done, value), reverse=True)[1]


def distillation_error(q: Array, target: Array) -> Array:
    """Squared error summed over actions, per state (eq. 4 and 5)."""
    chex.assert_equal_shape([q, target])
    return jnp.square(q - jax.lax.stop_gradient(target)).sum(axis=-1)


def ltm_loss(
    q: Array, q_teacher: Array, *, q_pseudo: Array, q_previous: Array, alpha: float
) -> Array:
    """Distillation plus pseudo-rehearsal (eq. 3 to 5). Each array is (states, actions).

    Args:
        q: The LTM's Q-values for states of the current game.
        q_teacher: The teacher's, for the same states.
        q_pseudo: The LTM's Q-values for pseudo-states.
        q_previous: The previous LTM's, for the same pseudo-states.
        alpha: The weight of the current game. Earlier games get the rest.
    """
    distillation = distillation_error(q, q_teacher).mean()
    rehearsal = distillation_error(q_pseudo, q_previous).mean()
    return alpha * distillation + (1 - alpha) * rehearsal


def normalise_targets(
    q: Array, reference: Array, kind: Literal["raw", "standard", "advantage"] = "standard"
) -> Array:
    """A teacher's Q-values as targets for the LTM. No kind changes the greedy action.

    Args:
        reference: The teacher's Q-values on a sample of its states, which give the statistics.
        kind: "standard" takes one mean and one deviation over all states and actions, as the
            paper does. "advantage" subtracts each state's own mean over actions instead.
    """
    return rescale(q, *target_statistics(reference, kind), kind)


def target_statistics(reference: Array, kind: str) -> tuple[Array, Array]:
    """The shift and scale that `rescale` applies. Constant Q-values are left unscaled."""
    if kind not in (kinds := ("raw", "standard", "advantage")):
        raise unknown("kind of target", kind, kinds)
    if kind == "raw":
        return jnp.zeros(()), jnp.ones(())
    centred = rescale(reference, jnp.zeros(()), jnp.ones(()), kind)
    # Measured from one of the values, constant Q-values have a deviation of exactly 0.
    deviation = (centred - centred.ravel()[0]).std()
    return centred.mean(), jnp.where(deviation > 1e-6, deviation, 1)


def rescale(q: Array, shift: Array, scale: Array, kind: str) -> Array:
    """`normalise_targets` with its statistics already known."""
    if kind == "advantage":
        q = q - q.mean(axis=-1, keepdims=True)
    return (q - shift) / scale


def critic_loss(
    critic: Callable[[Array], Array],
    real: Array,
    fake: Array,
    mix: Array,
    *,
    penalty: float = 10.0,
    drift: float = 1e-6,
) -> Array:
    """The WGAN-GP critic's loss with drift: eq. 6 on states, eq. 8 on activations.

    Args:
        critic: Scores a batch, each item independently of the rest, as shape (n,).
        mix: The weight of each real item in the point where the slope is penalised, shape (n,).
    """
    chex.assert_equal_shape([real, fake])
    chex.assert_shape(mix, real.shape[:1])
    on_real, on_fake = critic(real), critic(fake)
    chex.assert_equal_shape([on_real, mix])
    mix = mix.reshape(-1, *[1] * (real.ndim - 1))
    gradient = jax.grad(lambda x: critic(x).sum())(mix * real + (1 - mix) * fake)
    # The small constant keeps the derivative finite where a critic is flat. Float16 loses it.
    gradient = gradient.astype(jnp.promote_types(gradient.dtype, jnp.float32))
    slope = jnp.sqrt(jnp.square(gradient).reshape(len(real), -1).sum(axis=-1) + 1e-12)
    loss = jnp.mean(
        on_fake
        - on_real
        + penalty * jnp.square(slope - 1)
        + drift * (jnp.square(on_real) + jnp.square(on_fake))
    )
    return loss.astype(on_real.dtype)


def generator_loss(
    scores: Array, feature_scores: Array | None = None, *, beta: float = 1000.0
) -> Array:
    """The generator's loss: eq. 7, or eq. 9 when the feature critic's scores are given."""
    if feature_scores is None:
        return -scores.mean()
    chex.assert_equal_shape([scores, feature_scores])
    return -(scores + beta * feature_scores).mean()
