"""What a Q-network is."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from jax import Array

from grim_jax.spec import Spec
from grim_jax.stage import Params


class Network(Protocol):
    """Two pure functions for one seed. Hashable, and holds no arrays."""

    def init(self, key: Array, spec: Spec) -> Params:
        """New weights, as nested dicts of arrays."""

    def apply(
        self, params: Params, observations: Array, spec: Spec
    ) -> tuple[Array, Sequence[Array]]:
        """Q-values (n, actions), and each hidden layer's activations.

        Args:
            observations: A batch, with the family's dtype or as floats on the same scale.
        """

    def describe(self) -> Mapping[str, object] | None:
        """The settings that a file holds to rebuild it. None if it needs a user's code."""
