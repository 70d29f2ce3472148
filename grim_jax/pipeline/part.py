"""What does a stage's work. Teachers, the LTM and memories all have this shape."""

from collections.abc import Mapping
from typing import Protocol

from grim_jax.agents.config import LearnerConfig
from grim_jax.engine.work import Work
from grim_jax.envs.base import Family
from grim_jax.memories.base import size_of
from grim_jax.networks.base import Network
from grim_jax.networks.own import OwnNetwork
from grim_jax.policy import blank_policy
from grim_jax.spec import Spec
from grim_jax.storage.records import Result, Role


class Part(Protocol):
    @property
    def revision(self) -> int:
        """It enters the stage's key. Raise it when a change to the code changes the results."""

    @property
    def section(self) -> str:
        """Where its learning rate is set."""

    @property
    def game_steps(self) -> int | None:
        """The steps that it plays to learn, for one seed. None if that was done elsewhere."""

    def run(self, work: Work) -> list[Result]: ...

    def footprint(self, games: int) -> Mapping[str, int]:
        """The bytes that one seed holds at once, under the setting that governs them."""


class Learning(Part, Protocol):
    """The part that gives the LTM after a turn."""

    @property
    def reads(self) -> tuple[Role, ...]:
        """The stages that it learns from, beside what the previous turn left."""

    def identity(self) -> Mapping[str, object]: ...

    def check(self, family: Family) -> None:
        """Refuse, before any work, what cannot work."""


def learner_footprint(
    config: LearnerConfig, section: str, network: Network, spec: Spec
) -> dict[str, int]:
    return {
        # With the gradient, the optimiser and the kept copy.
        f"{section}.network": 4 * size_of(blank_policy(network, spec)),
        f"{section}.batch_size": 4 * config.batch_size * spec.state_bytes,
    }


def without(identity: Mapping[str, object], *names: str) -> dict[str, object]:
    """An identity without those settings, or sections of settings."""
    return {key: value for key, value in identity.items() if key.partition(".")[0] not in names}


def with_network(identity: Mapping[str, object], own: OwnNetwork | None) -> dict[str, object]:
    """A user's network takes the place of the network's settings."""
    return without(identity, "network") | {"network": own.digest} if own else dict(identity)
