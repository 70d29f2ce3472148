"""Each kind of stage as a run builds it, with untrained networks as its inputs."""

from dataclasses import replace
from functools import cached_property

import jax
import numpy as np

from grim_jax import settings
from grim_jax.agents.collection import Collected, Collection
from grim_jax.agents.dqn import DQN
from grim_jax.agents.evaluation import Evaluation
from grim_jax.agents.pqn import PQN
from grim_jax.config.schema import Config
from grim_jax.consolidation.fisher import Fisher, FisherInputs
from grim_jax.consolidation.ltm import Consolidate, ConsolidateInputs
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.envs.families import make_env
from grim_jax.generators.frames import Frames
from grim_jax.generators.gan import GAN
from grim_jax.generators.noise import Noise
from grim_jax.generators.stages import Draw, DrawInputs, Imagine, ImagineInputs
from grim_jax.generators.tiles import Tiles
from grim_jax.networks.trainee import Trainee
from grim_jax.pipeline.consolidate import Distiller
from grim_jax.policy import Policy, fresh_policy
from grim_jax.stage import PyTree, Stage


class Specimens:
    """The stages of a config's first game. Every seed gets a copy of the same inputs."""

    def __init__(self, config: Config) -> None:
        self.config, self.spec = config, config.spec
        self.env = make_env(config.tasks[0], config.env)

    def prepared(self, kind: str, seeds: int) -> tuple[Stage[PyTree, PyTree], PyTree]:
        """A stage and its inputs: dqn, pqn, ltm, gan, tiles, pool, fisher or evaluation."""
        stage, inputs = getattr(self, f"_{kind}")()
        return stage, copies(inputs, seeds)

    def _dqn(self) -> tuple[DQN, None]:
        return DQN(self.config.teacher, self.env.unpadded(), self._trainee), None

    def _pqn(self) -> tuple[PQN, None]:
        return PQN(self.config.teacher, self.env.unpadded(), self._trainee), None

    def _ltm(self) -> tuple[Consolidate, ConsolidateInputs]:
        c, objective = self.config.ltm, Distiller(self.config, self.spec).objective
        pool = _finished(Draw(Noise(), self.spec, c.pool_size), DrawInputs({}, self._policy))
        statistics = np.full(1, 0.1, "float32"), np.full(1, 0.2, "float32")
        inputs = ConsolidateInputs(self._policy, self._policy, statistics, pool)
        return Consolidate(c, self.env, objective), inputs

    def _gan(self) -> tuple[Imagine, ImagineInputs]:
        c = self.config.generator
        stage = Imagine(GAN(**settings.values(c)), self.spec, 1, c.steps)
        return stage, ImagineInputs(self._states, None, self._policy)

    def _tiles(self) -> tuple[Imagine, ImagineInputs]:
        (stage, inputs), c = self._gan(), self.config.tiles
        generator = (Frames if c.per_game else Tiles)(c, self.config.generator.states)
        return replace(stage, generator=generator, steps=c.steps), inputs

    def _pool(self) -> tuple[Draw, DrawInputs]:
        learning, inputs = self.prepared(self.config.generator.kind, 1)
        assert isinstance(learning, Imagine)
        untrained = Driver(learning, stage_keys([0], "inputs"), inputs).state.params
        stage = Draw(learning.generator, self.spec, self.config.ltm.pool_size)
        return stage, DrawInputs(untrained, self._policy)

    def _fisher(self) -> tuple[Fisher, FisherInputs]:
        return Fisher(self.config.ewc.states), FisherInputs(self._policy, self._states)

    def _evaluation(self) -> tuple[Evaluation, Policy]:
        return Evaluation(self.config.eval, self.env), self._policy

    @property
    def _trainee(self) -> Trainee:
        return Trainee(self.config.teacher.network, self.spec)

    @cached_property
    def _policy(self) -> Policy:
        fresh = jax.vmap(lambda key: fresh_policy(self.config.ltm.network, self.spec, key))
        return jax.jit(fresh)(stage_keys([0], "weights"))

    @cached_property
    def _states(self) -> Collected:
        """Their player always prefers its first action, so rounding cannot change them."""
        stage = Collection(self.env, self.config.generator.states)
        return _finished(stage, jax.tree.map(np.zeros_like, self._policy))


def copies(one_seed: PyTree, seeds: int) -> PyTree:
    return jax.tree.map(lambda x: x[np.zeros(seeds, int)], one_seed)


def _finished[Inputs](stage: Stage[PyTree, Inputs], inputs: Inputs) -> PyTree:
    return Driver(stage, stage_keys([0], "inputs"), inputs).finish()
