"""Elastic weight consolidation (Kirkpatrick et al. 2017), also online (Schwarz et al. 2018)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.collection import Collected
from grim_jax.policy import Policy
from grim_jax.stage import Metrics, Params, iterations


class Anchor(NamedTuple):
    """A `Penalty`: weights to stay near, and how much each matters: lambda times its Fisher."""

    params: Params
    stiffness: Params

    def penalty(self, params: Params) -> Array:
        terms = jax.tree.map(lambda w, a, f: (f * jnp.square(w - a)).sum(), params, *self)
        return jnp.stack(jax.tree.leaves(terms)).sum() / 2


def fisher(policy: Policy, states: Array, key: Array) -> Params:
    """The mean over states of each weight's squared gradients, summed over actions.

    Gradients are those of the Q-values, as the distillation loss has none at a perfect fit. One
    per state is enough: under random signs, the products between actions have a mean of 0.
    """

    def signed_sum(params: Params, state: Array, signs: Array) -> Array:
        return policy.apply(params, state[None])[0] @ signs

    signs = jax.random.rademacher(key, (len(states), policy.spec.actions), jnp.float32)
    gradients = jax.vmap(jax.grad(signed_sum), (None, 0, 0))(policy.params, states, signs)
    return jax.tree.map(lambda g: jnp.square(g).mean(axis=0), gradients)


def joined(earlier: Anchor, latest: Anchor) -> Anchor:
    """One penalty with the gradient of both, so that memory does not grow with the games."""

    def centre(a: Array, f: Array, b: Array, g: Array) -> Array:
        return b + (a - b) * f / jnp.where(f > 0, f + g, 1)

    total = jax.tree.map(jnp.add, earlier.stiffness, latest.stiffness)
    return Anchor(jax.tree.map(centre, *earlier, *latest), total)


class FisherInputs(NamedTuple):
    ltm: Policy
    collected: Collected


@dataclass(frozen=True)
class Fisher:
    """A `Stage` whose steps are states, and whose final state is their Fisher information."""

    steps: int
    stride: int = 16

    def init(self, key: Array, inputs: FisherInputs) -> Params:
        return jax.tree.map(jnp.zeros_like, inputs.ltm.params)

    def step(
        self, total: Params, inputs: FisherInputs, key: Array, iteration: Array
    ) -> tuple[Params, Metrics]:
        state_key, sign_key = jax.random.split(key)
        batch = fisher(inputs.ltm, inputs.collected.sample(state_key, self.stride), sign_key)
        batches = iterations(self.steps, self.stride)
        return jax.tree.map(lambda a, b: a + b / batches, total, batch), {}
