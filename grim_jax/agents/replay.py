"""A ring of recent steps that holds each frame once."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from grim_jax.envs.base import TimeStep
from grim_jax.spec import Spec
from grim_jax.stage import PyTree, iterations


class Replay(struct.PyTreeNode):
    """Arrays indexed by (time, env). Time counts up without end, and wraps only here.

    The caller keeps the time, as it is the same for all seeds: a write at an unbatched index
    stays in place under `vmap`.
    """

    frames: Array
    """The newest frame of each observation, flattened."""
    age: Array
    """How many earlier frames of the same game belong to the observation."""
    extras: PyTree
    """Whatever the caller stores beside each observation."""
    spec: Spec = struct.field(pytree_node=False)

    @classmethod
    def empty(cls, spec: Spec, size: int, timestep: TimeStep, extras: PyTree) -> Self:
        """Room for `size` steps like this one, and for the frames that the oldest needs."""
        rows = iterations(size, len(timestep.first)) + spec.history
        row = (_newest_frame(spec, timestep), jnp.zeros_like(timestep.first, jnp.uint8), extras)
        frames, age, extras = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), row)
        return cls(frames, age, extras, spec)

    def write(self, time: Array | int, timestep: TimeStep, extras: PyTree) -> Self:
        """Store one step of every env. Times must follow one another, from 0."""
        rows = len(self.age)
        older = jnp.minimum(self.age[(time - 1) % rows] + 1, self.spec.history - 1)
        row = (_newest_frame(self.spec, timestep), jnp.where(timestep.first, 0, older), extras)
        frames, age, extras = jax.tree.map(
            lambda ring, x: jax.lax.dynamic_update_index_in_dim(ring, x, time % rows, 0),
            (self.frames, self.age, self.extras),
            row,
        )
        return self.replace(frames=frames, age=age, extras=extras)

    def draw(self, key: Array, n: int, newest: Array | int, first: int = 0) -> tuple[Array, Array]:
        """Uniform times and envs, from time `first` on.

        Every frame of each drawn observation, and of the one before it, is still in the ring.
        """
        rows, envs = self.age.shape
        oldest = jnp.maximum(newest - (rows - self.spec.history) + 1, first)
        time_key, env_key = jax.random.split(key)
        return (
            jax.random.randint(time_key, (n,), oldest, newest + 1),
            jax.random.randint(env_key, (n,), 0, envs),
        )

    def observations_at(self, time: Array, env: Array) -> Array:
        """Whole observations. A game's first frame stands in for those before it."""
        rows, history = len(self.age), self.spec.history
        back = jnp.minimum(jnp.arange(history)[None, ::-1], self.age[time % rows, env][:, None])
        frames = self.frames[(time[:, None] - back) % rows, env[:, None]]
        return frames.swapaxes(1, 2).reshape(len(time), *self.spec.shape)

    def extras_at(self, time: Array, env: Array) -> PyTree:
        return jax.tree.map(lambda ring: ring[time % len(ring), env], self.extras)


def _newest_frame(spec: Spec, timestep: TimeStep) -> Array:
    return timestep.observation.reshape(len(timestep.first), -1, spec.history)[..., -1]
