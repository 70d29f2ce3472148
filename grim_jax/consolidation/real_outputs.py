"""Labels from an imported teacher, which has no output for some of the LTM's actions."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from grim_jax.consolidation.objectives import Objective
from grim_jax.networks.base import Network
from grim_jax.networks.imported import ImportedNetwork, scatter
from grim_jax.stage import PyTree


def for_teacher(objective: Objective, network: Network) -> Objective:
    """The objective with which to copy a teacher that has this network."""
    if isinstance(network, ImportedNetwork):
        return RealOutputs(objective, network.actions)
    return objective


@dataclass(frozen=True)
class RealOutputs:
    """An `Objective` that normalises over `actions` alone, and labels the rest below them.

    The loss covers every action. The LTM is not told its game, so one left out could be greedy.
    """

    objective: Objective
    actions: tuple[int, ...]

    @property
    def raw(self) -> bool:
        return self.objective.raw

    def statistics(self, reference: Array) -> PyTree:
        return self.objective.statistics(reference[:, np.array(self.actions)])

    def label(self, outputs: Array, statistics: PyTree) -> Array:
        labels = self.objective.label(outputs[:, np.array(self.actions)], statistics)
        return scatter(labels, self.actions, outputs.shape[-1])

    def loss(self, outputs: Array, labels: Array) -> Array:
        return self.objective.loss(outputs, labels)
