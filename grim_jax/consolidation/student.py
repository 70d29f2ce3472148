"""Teach a fresh network from pseudo-states alone, as in the paper's figure 3."""

from dataclasses import dataclass
from typing import NamedTuple

from jax import Array

from grim_jax.agents.learner import Learner, descend, start_learner
from grim_jax.consolidation.config import LTMConfig
from grim_jax.consolidation.objectives import Objective
from grim_jax.generators.stages import Pool
from grim_jax.networks.base import Network
from grim_jax.policy import fresh_policy
from grim_jax.spec import Spec
from grim_jax.stage import Mean, Metrics, Params, PyTree


class StudentState(NamedTuple):
    learner: Learner
    statistics: PyTree
    """The objective's, of the pool's labels."""


@dataclass(frozen=True)
class Student:
    """A `Stage` whose input is a labelled pool. It has the LTM's network and number of updates."""

    config: LTMConfig
    spec: Spec
    network: Network
    objective: Objective

    @property
    def steps(self) -> int:
        return self.config.steps

    @property
    def stride(self) -> int:
        return self.config.update_period

    def init(self, key: Array, pool: Pool) -> StudentState:
        assert pool.labels is not None
        policy = fresh_policy(self.network, self.spec, key)
        statistics = self.objective.statistics(pool.labels.reshape(-1, self.spec.actions))
        return StudentState(start_learner(self.config, policy), statistics)

    def step(
        self, state: StudentState, pool: Pool, key: Array, iteration: Array
    ) -> tuple[StudentState, Metrics]:
        states, labels = pool.sample(key, self.config.batch_size)
        assert labels is not None
        targets = self.objective.label(labels, state.statistics)

        def loss(params: Params) -> Array:
            return self.objective.loss(state.learner.policy.apply(params, states), targets).mean()

        learner, value = descend(self.config, state.learner, loss, iteration * self.stride)
        return state._replace(learner=learner), {"loss": Mean.of(value)}
