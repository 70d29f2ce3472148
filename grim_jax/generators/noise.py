"""The floor of rehearsal: random inputs."""

from dataclasses import dataclass

import jax
from jax import Array

from grim_jax.spec import Spec
from grim_jax.stage import Params


@dataclass(frozen=True)
class Noise:
    """A `Sampler`: every pixel or flag uniform over its values, and floats on [-1, 1]."""

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        if spec.dtype == "float32":
            return jax.random.uniform(key, (n, *spec.shape), minval=-1)
        return jax.random.randint(key, (n, *spec.shape), 0, int(spec.high) + 1).astype(spec.dtype)
