"""Teachers, which each learn one game or come trained, and the random play that they must beat."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import jax

from grim_jax import frozen
from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.dqn import DQN
from grim_jax.agents.own import OwnAlgorithm, OwnLearning
from grim_jax.agents.pqn import PQN
from grim_jax.engine import activities
from grim_jax.engine.activities import Activity
from grim_jax.engine.training import Monitoring, highest_return, stack
from grim_jax.engine.work import Work
from grim_jax.envs.base import Env
from grim_jax.errors import InputError
from grim_jax.networks.base import Network
from grim_jax.networks.config import NetworkConfig
from grim_jax.networks.own import OwnNetwork
from grim_jax.networks.trainee import Trainee
from grim_jax.pipeline.part import Part, learner_footprint, with_network
from grim_jax.policy import Policy, depth
from grim_jax.spec import Spec
from grim_jax.stage import Params, PyTree, Stage
from grim_jax.storage.records import Record, Result


class Teacher(Part, Protocol):
    @property
    def network(self) -> Network: ...

    def identity(self) -> Mapping[str, object]:
        """All that it depends on, apart from the game and the protocol."""


@dataclass(frozen=True)
class Trained:
    """A `Teacher` that learns by reinforcement, with our network and algorithm or a user's."""

    config: TeacherConfig
    spec: Spec
    own_network: OwnNetwork | None = None
    own_algorithm: OwnAlgorithm | None = None
    activity: Activity = activities.TEACHER
    revision, section = 1, "teacher"

    @property
    def network(self) -> Network:
        return self.own_network or self.config.network

    @property
    def game_steps(self) -> int:
        return self.config.steps

    def as_twin(self) -> "Trained":
        """The same, from other random numbers."""
        return replace(self, activity=activities.TWIN)

    def identity(self) -> Mapping[str, object]:
        facts = with_network(frozen.changed(self.config, "teacher"), self.own_network)
        return facts | ({"algorithm": self.own_algorithm.digest} if self.own_algorithm else {})

    def check(self, env: Env) -> None:
        c = self.config
        if not self.own_network:
            c.network.check(self.spec, "teacher.network")
        depth(self.network, self.spec)
        if c.dueling and (self.own_network or self.own_algorithm):
            raise InputError("teacher.dueling is for our teachers alone: set it to false")
        if c.precision != "float32" and (self.own_network or self.own_algorithm):
            raise InputError("teacher.precision is for our teachers alone: set it to float32")
        if self.own_algorithm:
            stage, key = self._stage(env)[0], jax.random.key(0)
            jax.eval_shape(lambda t: stage.step(stage.init(key, None), None, key, t), 0)
        elif c.algorithm == "pqn" and (c.envs * c.rollout) % c.batch_size:
            raise InputError(
                f"teacher.batch_size ({c.batch_size}) must divide teacher.envs x "
                f"teacher.rollout ({c.envs * c.rollout})"
            )
        elif c.algorithm == "dqn" and c.steps < c.learning_starts + c.update_period:
            raise InputError(
                f"the teacher would never learn: teacher.steps ({c.steps:,}) must exceed "
                f"teacher.learning_starts ({c.learning_starts:,}) by teacher.update_period"
            )

    def run(self, work: Work) -> list[Result]:
        stage, finished = self._stage(work.env)
        monitoring: Monitoring[PyTree] = Monitoring(
            weights=lambda state: finished(state.learner.policy),
            merit=highest_return,
            window=self.config.window,
            score=lambda params, step: work.score(Policy(params, self.network, self.spec), step),
            period=self.config.eval_period,
        )
        return work.train(self.activity, stage, None, monitoring)

    def footprint(self, games: int) -> Mapping[str, int]:
        c, parts = self.config, learner_footprint(self.config, "teacher", self.network, self.spec)
        if c.algorithm == "dqn" and not self.own_algorithm:
            return parts | {
                "teacher.replay_size": min(c.replay_size, c.steps) * self.spec.step_bytes
            }
        return parts | {"teacher.envs": c.envs * c.rollout * self.spec.state_bytes}

    def _stage(self, env: Env) -> tuple[Stage[PyTree, None], Callable[[Policy], Params]]:
        """The stage, and what turns its batch of policies into weights for `network`."""
        c = self.config
        if self.own_algorithm:
            return OwnLearning(c, env, self.network, self.own_algorithm), _as_they_are
        algorithm = DQN if c.algorithm == "dqn" else PQN
        if self.own_network:
            return algorithm(c, env, self.own_network), _as_they_are
        trainee = Trainee(c.network, self.spec, env.distinct_actions if c.dueling else ())
        return algorithm(c, env.unpadded(), trainee, trainee.actions), _folded


@dataclass(frozen=True)
class Pretrained:
    """A `Teacher` that was trained elsewhere."""

    config: TeacherConfig
    """The run's. Stored keys hold it, though nothing is trained."""
    network: NetworkConfig
    digest: str
    weights: Callable[[int], Params]
    """By seed."""
    game_steps: int | None = None
    revision, section = 1, "teacher"

    def identity(self) -> Mapping[str, object]:
        settings = frozen.changed(replace(self.config, network=self.network), "teacher")
        return {**settings, "given": self.digest}

    def run(self, work: Work) -> list[Result]:
        weights = stack(map(self.weights, work.seeds))
        return work.adopt(Policy(weights, self.network, work.family.spec))

    def footprint(self, games: int) -> Mapping[str, int]:
        return {}


class RandomPlay:
    """A `Part` that only scores."""

    revision, section, game_steps = 1, "eval", 0

    def run(self, work: Work) -> list[Result]:
        return [Result(Record(scores=scores)) for scores in work.score(None, 0)]

    def footprint(self, games: int) -> Mapping[str, int]:
        return {}


def _as_they_are(policies: Policy) -> Params:
    return policies.params


@jax.jit
@jax.vmap
def _folded(policy: PyTree) -> Params:
    return policy.network.folded(policy.params, policy.spec)
