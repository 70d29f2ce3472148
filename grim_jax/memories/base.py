"""What a memory is. Unlike a user's parts, which it lifts, it deals in batches of seeds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.agents.learner import Penalty, Replayed
from grim_jax.agents.packnet import Packed
from grim_jax.config.schema import Config
from grim_jax.engine.work import Work
from grim_jax.generators.base import Context
from grim_jax.generators.stages import Pool
from grim_jax.networks.base import Network
from grim_jax.policy import Policy, fresh_policy
from grim_jax.spec import Spec
from grim_jax.stage import Params
from grim_jax.storage.records import Kind, Result, Role

Lineage = Iterator[Params]
"""What one seed kept after each game, newest first. Each is read only when it is asked for."""


class Recalled(NamedTuple):
    """What a memory gives the LTM while it learns the next game."""

    pool: Pool | None = None
    penalty: Penalty | None = None
    replayed: Replayed | None = None
    packed: Packed | None = None


@dataclass(frozen=True)
class Memory(ABC):
    """A `Part` that runs after the LTM has learnt a game, and is recalled during the next."""

    config: Config
    spec: Spec
    network: Network
    """The LTM's."""

    kind: ClassVar[Kind]
    role: ClassVar[Role]
    """Under which the next game's stages find this one."""
    source: ClassVar[str | None] = None
    """Where its pseudo-states come from, if it has any."""
    stores_states: ClassVar[bool] = False
    needs_label: ClassVar[bool] = False
    """Whether the LTM must be told which game it is playing."""
    section: ClassVar[str]
    revision: ClassVar[int] = 1

    @property
    @abstractmethod
    def reads(self) -> tuple[Role, ...]:
        """The other stages that `run` loads, beside its own previous one."""

    @abstractmethod
    def identity(self, games: int) -> Mapping[str, object]:
        """All else that `run` depends on, after that many games."""

    def recall_identity(self) -> Mapping[str, object]:
        """What `recall` depends on, beside the stored stage and the `ltm` settings."""
        return {}

    @abstractmethod
    def run(self, work: Work) -> list[Result]:
        """What each seed keeps after the game."""

    @abstractmethod
    def recall(self, work: Work, ltm: Policy) -> Recalled:
        """`ltm` is the previous LTM."""

    @abstractmethod
    def footprint(self, games: int) -> Mapping[str, int]:
        """The bytes that `run` holds for one seed, under the setting that governs them."""

    @property
    def game_steps(self) -> int:
        return 0

    def whole(self, kept: Lineage, games: int) -> Params:
        """All that later games need of it, as one stage's arrays."""
        return next(kept)

    def fits(self, kept: Params, games: int) -> bool:
        """Whether these settings can go on from what `whole` gave in another run."""
        return True

    def recall_footprint(self) -> Mapping[str, int]:
        return {}

    def check(self, teacher: Network) -> None:  # noqa: B027
        """Refuse, before any work, what cannot work. `teacher` is a twin's network."""

    def as_format_1(self, digest: str) -> Self:
        """The same memory, under the keys that folders of format 1 gave it.

        Args:
            digest: Format 1's hash of a user's code, or "" to work it out.
        """
        return self

    def _blank_context(self, key: Array, games: int = 1, steps: int = 0) -> Context:
        """One to trace with, computing nothing."""
        return Context(
            spec=self.spec,
            sample=lambda key, n: jnp.zeros((n, *self.spec.shape), self.spec.dtype),
            ltm=fresh_policy(self.network, self.spec, key),
            tasks_seen=games,
            steps=steps,
        )


def same_shapes(a: object, b: object) -> bool:
    first, second = ([(x.shape, x.dtype) for x in jax.tree.leaves(tree)] for tree in (a, b))
    return first == second


def size_of(tree: object) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))
