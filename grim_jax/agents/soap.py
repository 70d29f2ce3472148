"""SOAP (Vyas et al. 2024, arXiv 2409.11321): Adam, along the principal axes of each gradient.

Nearly all of an Atari frame is background, so a few directions dominate a layer's gradient. Adam
scales each weight alone and cannot quieten them. Along their own axes, it can.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from grim_jax.stage import Params

BLOCK = 288
"""The most rows that are rotated together. Unlike the paper, we cut a taller matrix into blocks."""
REFRESH = 16
"""Updates between new axes."""
WARM_UP = 32
"""Updates over which steps grow to full size, while the axes settle."""
MOMENTUM, DECAY = 0.9, 0.99


class Moments(NamedTuple):
    """Of one array of weights, seen as (blocks, rows, columns). Its rows are the layer's inputs."""

    mean: Array
    square: Array
    """Like `mean`, along the axes."""
    covariance: Array
    axes: Array


class SoapState(NamedTuple):
    updates: Array
    moments: list[Moments]


def scale_by_soap() -> optax.GradientTransformation:
    """The one-sided form, which rotates each layer's inputs. Vectors get plain Adam."""

    def init(params: Params) -> SoapState:
        return SoapState(jnp.int32(0), [_start(w) for w in jax.tree.leaves(params)])

    def update(
        gradient: Params, state: SoapState, params: Params = None
    ) -> tuple[Params, SoapState]:
        leaves, structure = jax.tree.flatten(gradient)
        t = state.updates + 1
        moments = [_observe(m, g) for m, g in zip(state.moments, leaves, strict=True)]
        steps = [_step(m, t).reshape(g.shape) for m, g in zip(moments, leaves, strict=True)]
        # Under `vmap`, `cond` would run both branches. A loop that no seed enters is skipped.
        _, moments = jax.lax.while_loop(
            lambda carry: carry[0],
            lambda carry: (jnp.bool_(False), [_realign(m) for m in carry[1]]),
            ((t % REFRESH == 0) | (t < REFRESH), moments),
        )
        return jax.tree.unflatten(structure, steps), SoapState(t, moments)

    return optax.GradientTransformation(init, update)  # type: ignore[arg-type]


def _start(weights: Array) -> Moments:
    inputs = math.prod(weights.shape[:-1])
    rows = max(n for n in range(1, BLOCK + 1) if inputs % n == 0)
    zeros = jnp.zeros((inputs // rows, rows, weights.shape[-1]))
    axes = jnp.tile(jnp.eye(rows), (len(zeros), 1, 1))
    return Moments(zeros, zeros, 1e-20 * axes, axes)


def _observe(m: Moments, gradient: Array) -> Moments:
    g = gradient.reshape(m.mean.shape)
    along = m.axes.mT @ g
    return Moments(
        optax.incremental_update(along, m.mean, 1 - MOMENTUM),
        optax.incremental_update(jnp.square(along), m.square, 1 - DECAY),
        optax.incremental_update(g @ g.mT, m.covariance, 1 - DECAY),
        m.axes,
    )


def _step(m: Moments, t: Array) -> Array:
    size = jnp.minimum(t / WARM_UP, 1) / (1 - MOMENTUM**t)
    return m.axes @ (size * m.mean / (jnp.sqrt(m.square / (1 - DECAY**t)) + 1e-8))


def _realign(m: Moments) -> Moments:
    """One step of power iteration towards the covariance's eigenvectors."""
    largest = jnp.abs(m.covariance).max(axis=(1, 2), keepdims=True) + 1e-30
    axes = jax.vmap(_orthogonal)(m.covariance / largest @ m.axes + 1e-7 * m.axes)
    turn = axes.mT @ m.axes
    return Moments(turn @ m.mean, jnp.square(turn) @ m.square, m.covariance, axes)


@jax.custom_batching.sequential_vmap
def _orthogonal(matrix: Array) -> Array:
    """One at a time. A batched QR waits for XLA's CPU threads, and two can block them for ever."""
    return jnp.linalg.qr(matrix)[0]
