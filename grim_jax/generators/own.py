"""A generator of a user's own."""

from collections.abc import Mapping

from jax import Array

from grim_jax.generators.base import Context
from grim_jax.own import Own
from grim_jax.spec import Spec
from grim_jax.stage import Params, PyTree


class OwnGenerator(Own):
    """A `Generator`."""

    noun, functions = "generator", ("init", "step", "sample")

    def init(self, key: Array, context: Context) -> tuple[Params, PyTree]:
        params, state = self.call("init", key, context, returns=("params", "state"))
        self.require_weights("init", params)
        return params, state

    def step(
        self, params: Params, state: PyTree, key: Array, context: Context
    ) -> tuple[Params, PyTree, Mapping[str, Array]]:
        parts = "params", "state", "metrics"
        *after, metrics = self.call("step", params, state, key, context, returns=parts)
        self.require_step([params, state], after, metrics)
        return after[0], after[1], metrics

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        states = self.call("sample", params, key, n, spec)
        self.require_array("sample", states, (n, *spec.shape), spec.dtype)
        return states
