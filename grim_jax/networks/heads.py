"""An output layer that learns faster, and folds into the plain one when training ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.networks.config import NetworkConfig
from grim_jax.spec import Spec
from grim_jax.stage import Params


@dataclass(frozen=True)
class Dueling:
    """A `Network` whose Q-value is a state's value plus an action's advantage (Wang et al. 2016).

    Only `actions` have an advantage. Any other gets their mean, so it is never the greedy one.
    """

    network: NetworkConfig
    actions: tuple[int, ...]

    def init(self, key: Array, spec: Spec) -> Params:
        params = self.network.init(key, spec)
        head = params["head"]
        value = {name: jnp.zeros_like(w[..., :1]) for name, w in head.items()}
        return {**params, "head": {name: 0.1 * w for name, w in head.items()}, "value": value}

    def apply(self, params: Params, observations: Array, spec: Spec) -> tuple[Array, Sequence[Array]]:
        return self.network.apply(self.folded(params, spec), observations, spec)

    def folded(self, params: Params, spec: Spec) -> Params:
        """The weights that give the same Q-values in `network`."""
        used = np.isin(np.arange(spec.actions), self.actions).astype("float32")
        centring = np.diag(used) - np.outer(used, used) / used.sum()
        head = {name: params["value"][name] + w @ centring for name, w in params["head"].items()}
        return {name: layer for name, layer in params.items() if name != "value"} | {"head": head}
