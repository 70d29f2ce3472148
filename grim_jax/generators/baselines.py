"""The floor and the ceiling of rehearsal: random inputs, and real states."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.collection import Collected
from grim_jax.spec import Spec
from grim_jax.stage import Params


@dataclass(frozen=True)
class Noise:
    """Every pixel or flag uniform over its values, and floats on [-1, 1]. It keeps nothing."""

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        if spec.dtype == "float32":
            return jax.random.uniform(key, (n, *spec.shape), minval=-1)
        return jax.random.randint(key, (n, *spec.shape), 0, int(spec.high) + 1).astype(spec.dtype)


@dataclass(frozen=True)
class RealStates:
    """Keeps `per_task` states of every game so far."""

    per_task: int

    def store(self, earlier: Params | None, key: Array, collected: Collected) -> Params:
        states = collected.take(key, self.per_task)
        return {"states": jnp.concatenate([earlier["states"], states]) if earlier else states}

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        return params["states"][jax.random.randint(key, (n,), 0, len(params["states"]))]
