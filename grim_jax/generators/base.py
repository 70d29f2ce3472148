"""What a generator is, and what it is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from jax import Array

from grim_jax.policy import Policy
from grim_jax.spec import Spec
from grim_jax.stage import Params, PyTree


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a generator or a regulariser may read. Later releases may add fields."""

    spec: Spec
    sample: Callable[[Array, int], Array]
    """`sample(key, n)` gives n states to train on, with the observation's dtype."""
    ltm: Policy | None = None
    """The frozen LTM, which has learnt the current task."""
    tasks_seen: int = 1
    """Tasks so far, the current one included."""
    steps: int = 0
    """How often `step` will be called."""


class Sampler(Protocol):
    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        """n states with the shape and dtype of `spec`."""


class Generator(Sampler, Protocol):
    """Three pure functions for one seed. Only `params`, a dict of arrays, outlives the task."""

    def init(self, key: Array, context: Context) -> tuple[Params, PyTree]:
        """New `params`, and whatever else training needs, such as an optimiser's state."""

    def step(
        self, params: Params, state: PyTree, key: Array, context: Context
    ) -> tuple[Params, PyTree, Mapping[str, Array]]:
        """One update. Also returns scalars to log, by name."""
