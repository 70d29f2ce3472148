"""Train a generator, and draw a pool of pseudo-states from one."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.collection import Collected
from grim_jax.generators.base import Context, Generator, Sampler
from grim_jax.policy import Policy
from grim_jax.spec import Spec
from grim_jax.stage import Mean, Metrics, Params, PyTree, iterations

POOL_BATCH = 250


class Pool(NamedTuple):
    """Pseudo-states, drawn and labelled once. Both arrays start with (batches, batch size)."""

    states: Array
    labels: Array | None

    def sample(self, key: Array, n: int) -> tuple[Array, Array | None]:
        batches, size = self.states.shape[:2]
        at = jnp.divmod(jax.random.randint(key, (n,), 0, batches * size), size)
        # Alone, this copies whole rows. Fused with what follows, it would look up every number.
        states = jax.lax.optimization_barrier(self.states[at])
        return states, None if self.labels is None else self.labels[at]


class DrawInputs(NamedTuple):
    params: Params
    labeller: Policy | None


@dataclass(frozen=True)
class Draw:
    """A `Stage` that fills a `Pool`. States are labelled as stored, after rounding."""

    generator: Sampler
    spec: Spec
    steps: int

    @property
    def stride(self) -> int:
        return min(self.steps, POOL_BATCH)

    def init(self, key: Array, inputs: DrawInputs) -> Pool:
        size = (iterations(self.steps, self.stride), self.stride)
        labels = None if inputs.labeller is None else jnp.zeros((*size, self.spec.actions))
        return Pool(jnp.zeros((*size, *self.spec.shape), self.spec.dtype), labels)

    def step(
        self, pool: Pool, inputs: DrawInputs, key: Array, iteration: Array
    ) -> tuple[Pool, Metrics]:
        states = self.generator.sample(inputs.params, key, self.stride, self.spec)
        batch = Pool(states, None if inputs.labeller is None else inputs.labeller(states))
        return jax.tree.map(
            lambda whole, part: jax.lax.dynamic_update_index_in_dim(whole, part, iteration, 0),
            pool,
            batch,
        ), {}


@dataclass(frozen=True)
class Label:
    """A `Stage` that gives a labeller's outputs for the states of a `Pool`."""

    spec: Spec
    steps: int

    @property
    def stride(self) -> int:
        return min(self.steps, POOL_BATCH)

    def init(self, key: Array, inputs: tuple[Array, Policy]) -> Array:
        return jnp.zeros((*inputs[0].shape[:2], self.spec.actions))

    def step(
        self, labels: Array, inputs: tuple[Array, Policy], key: Array, iteration: Array
    ) -> tuple[Array, Metrics]:
        states, labeller = inputs
        batch = labeller(states[iteration])
        return jax.lax.dynamic_update_index_in_dim(labels, batch, iteration, 0), {}


class ImagineInputs(NamedTuple):
    current: Collected
    earlier: Pool | None
    """The previous generator's states, which stand in for every earlier game."""
    ltm: Policy | None


class ImagineState(NamedTuple):
    params: Params
    rest: PyTree


@dataclass(frozen=True)
class Imagine:
    """A `Stage` that trains a fresh generator on all the games seen, in equal shares."""

    generator: Generator
    spec: Spec
    tasks_seen: int
    steps: int
    stride: int = 1

    def init(self, key: Array, inputs: ImagineInputs) -> ImagineState:
        return ImagineState(*self.generator.init(key, self.context(inputs)))

    def step(
        self, state: ImagineState, inputs: ImagineInputs, key: Array, iteration: Array
    ) -> tuple[ImagineState, Metrics]:
        params, rest, metrics = self.generator.step(*state, key, self.context(inputs))
        return ImagineState(params, rest), {name: Mean.of(x) for name, x in metrics.items()}

    def context(self, inputs: ImagineInputs) -> Context:
        def sample(key: Array, n: int) -> Array:
            current_key, earlier_key, choice_key = jax.random.split(key, 3)
            current = inputs.current.sample(current_key, n)
            if inputs.earlier is None:
                return current
            choice = jax.random.uniform(choice_key, (n, *[1] * len(self.spec.shape)))
            earlier, _ = inputs.earlier.sample(earlier_key, n)
            return jnp.where(choice < 1 / self.tasks_seen, current, earlier)

        return Context(
            spec=self.spec,
            sample=sample,
            ltm=inputs.ltm,
            tasks_seen=self.tasks_seen,
            steps=self.steps,
        )
