"""A Q-network that another library trained: it has its own input scale, and fewer outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.errors import InputError
from grim_jax.networks.config import NetworkConfig
from grim_jax.settings import Value
from grim_jax.spec import ATARI, Spec
from grim_jax.stage import Params

MARGIN = 1.0
"""How far below a state's lowest value the actions without an output are put."""


@dataclass(frozen=True, kw_only=True)
class ImportedNetwork(NetworkConfig):
    """A `Network` for one Atari game. It gives a Q-value for all 18 actions, as ours do."""

    input_scale: float
    """Pixels, from 0 to 255, are multiplied by this."""
    actions: tuple[int, ...]
    """The ALE action of each output."""

    def __post_init__(self) -> None:
        if not 0 < len(self.actions) == len(set(self.actions) & set(range(ATARI.actions))):
            raise InputError(f"actions must be distinct, from 0 to 17, not {list(self.actions)}")

    def init(self, key: Array, spec: Spec) -> Params:
        return super().init(key, self._inner(spec))

    def apply(
        self, params: Params, observations: Array, spec: Spec
    ) -> tuple[Array, Sequence[Array]]:
        x = observations.astype("float32") * self.input_scale
        q, layers = super().apply(params, x, self._inner(spec))
        return scatter(q, self.actions, spec.actions), layers

    def describe(self) -> dict[str, Value]:
        return super().describe() | {"input_scale": self.input_scale, "actions": self.actions}

    def _inner(self, spec: Spec) -> Spec:
        """Floats reach the first layer as they are."""
        return replace(spec, dtype="float32", actions=len(self.actions))


def scatter(values: Array, actions: tuple[int, ...], width: int) -> Array:
    """Rows of a value for each of `actions`, as rows of `width`. No other action is greedy."""
    floor = values.min(axis=-1, keepdims=True) - MARGIN
    places = [actions.index(a) if a in actions else len(actions) for a in range(width)]
    return jnp.concatenate([values, floor], axis=-1)[:, np.array(places)]
