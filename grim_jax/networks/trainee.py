"""The form in which a teacher's network trains. It folds into the plain one when training ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.networks.config import NetworkConfig
from grim_jax.spec import Spec
from grim_jax.stage import Params


@dataclass(frozen=True)
class Trainee:
    """A `Network` for one game, which may have fewer channels than its `family`.

    With `actions`, a Q-value is the state's value plus the action's advantage (Wang et al. 2016).
    Any other action gets the mean of those, so it is never the greedy one.
    """

    network: NetworkConfig
    family: Spec
    actions: tuple[int, ...] = ()

    def init(self, key: Array, spec: Spec) -> Params:
        params = self._resized(self.network.init(key, self.family), self.family, spec)
        if not self.actions:
            return params
        head = {name: 0.1 * w for name, w in params["head"].items()}
        value = {name: jnp.zeros_like(w[..., :1]) for name, w in head.items()}
        return {**params, "head": head, "value": value}

    def apply(
        self, params: Params, observations: Array, spec: Spec
    ) -> tuple[Array, Sequence[Array]]:
        return self.network.apply(self._one_head(params), observations, spec)

    def folded(self, params: Params, spec: Spec) -> Params:
        """The weights that give the same Q-values in `network`, for the whole family."""
        return self._resized(self._one_head(params), spec, self.family)

    def describe(self) -> None:
        """Only folded weights are saved."""

    def _one_head(self, params: Params) -> Params:
        if not self.actions:
            return params
        used = np.isin(np.arange(self.family.actions), self.actions).astype("float32")
        centring = np.diag(used) - np.outer(used, used) / used.sum()
        head = {name: params["value"][name] + w @ centring for name, w in params["head"].items()}
        return {name: layer for name, layer in params.items() if name != "value"} | {"head": head}

    def _resized(self, params: Params, before: Spec, after: Spec) -> Params:
        """For more or fewer input channels. The weights of new ones are 0."""
        if before == after:
            return params
        old, new = before.shape[-1], after.shape[-1]

        def fit(weights: Array, wanted: jax.ShapeDtypeStruct) -> Array:
            if weights.shape == wanted.shape:
                return weights
            by_channel = weights.reshape(-1, old, weights.shape[-1])[:, :new]
            padding = [(0, 0), (0, max(new - old, 0)), (0, 0)]
            return jnp.pad(by_channel, padding).reshape(wanted.shape)

        wanted = jax.eval_shape(lambda: self.network.init(jax.random.key(0), after))
        return jax.tree.map(fit, params, wanted)
