"""What the LTM is asked to copy from a teacher, and how its errors are counted."""

from dataclasses import dataclass
from typing import Protocol

import jax
import optax
from jax import Array

from grim_jax.losses import distillation_error, rescale, target_statistics
from grim_jax.own import Own, shapes
from grim_jax.stage import PyTree


class Objective(Protocol):
    """Pure functions for one seed. Outputs and labels have shape (states, actions).

    A label is what the LTM should output. So the previous LTM's outputs label the pseudo-states
    as they are, and one `loss` serves for distillation and for rehearsal.
    """

    @property
    def raw(self) -> bool:
        """Whether labels are the teacher's own outputs, so that a copy of it fits them."""

    def statistics(self, reference: Array) -> PyTree:
        """Once a game, from the teacher's outputs on a sample of its states."""

    def label(self, outputs: Array, statistics: PyTree) -> Array:
        """Once a state, from the teacher's outputs, when the state is stored."""

    def loss(self, outputs: Array, labels: Array) -> Array:
        """One number per state."""


@dataclass(frozen=True)
class SquaredError:
    """The paper's `Objective` (eq. 4 and 5), with `ltm.targets` as its labels."""

    targets: str = "standard"

    @property
    def raw(self) -> bool:
        return self.targets == "raw"

    def statistics(self, reference: Array) -> tuple[Array, Array]:
        return target_statistics(reference, self.targets)

    def label(self, outputs: Array, statistics: tuple[Array, Array]) -> Array:
        return outputs if self.raw else rescale(outputs, *statistics, self.targets)

    def loss(self, outputs: Array, labels: Array) -> Array:
        return distillation_error(outputs, labels)


@dataclass(frozen=True)
class Divergence(SquaredError):
    """The same labels, under policy distillation's loss (Rusu et al. 2016).

    It spends the network on the best few actions, where the squared error fits them all.
    """

    temperature: float = 1.0

    def loss(self, outputs: Array, labels: Array) -> Array:
        ours, theirs = (jax.nn.log_softmax(q / self.temperature) for q in (outputs, labels))
        divergence = optax.losses.kl_divergence_with_log_targets(ours, theirs)
        return self.temperature**2 * divergence


class OwnObjective(Own):
    """An `Objective`."""

    noun, functions = "objective", ("statistics", "label", "loss")
    raw = False

    def statistics(self, reference: Array) -> PyTree:
        found = self.call("statistics", reference)
        self.require(found is None or shapes(found) is not None, "statistics", "must return arrays")
        return found

    def label(self, outputs: Array, statistics: PyTree) -> Array:
        labels = self.call("label", outputs, statistics)
        self.require_array("label", labels, outputs.shape, "float32")
        return labels

    def loss(self, outputs: Array, labels: Array) -> Array:
        errors = self.call("loss", outputs, labels)
        self.require_array("loss", errors, outputs.shape[:1], "float32")
        return errors
