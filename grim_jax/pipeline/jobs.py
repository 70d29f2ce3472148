"""What each kind of stage does: load its parents, gather its inputs, and train."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from grim_jax.agents.collection import Collected, Collection
from grim_jax.agents.config import LearnerConfig
from grim_jax.agents.dqn import DQN
from grim_jax.agents.pqn import PQN
from grim_jax.consolidation.ewc import Anchor, Fisher, FisherInputs, joined
from grim_jax.consolidation.ltm import Consolidate, ConsolidateInputs
from grim_jax.consolidation.student import Student
from grim_jax.engine.devices import layout
from grim_jax.engine.driver import Driver, OnProgress, stage_keys
from grim_jax.engine.scoring import Scores, score
from grim_jax.engine.training import (
    Rules,
    highest_return,
    lowest_loss,
    of_seed,
    stack,
    train,
)
from grim_jax.envs.base import Env
from grim_jax.envs.make import make_env, unpadded
from grim_jax.generators.baselines import Noise, RealStates
from grim_jax.generators.limited import LimitedStates
from grim_jax.generators.stages import Draw, DrawInputs, Imagine, ImagineInputs, Pool
from grim_jax.generators.tiles import Tiles
from grim_jax.losses import target_statistics
from grim_jax.networks.heads import Dueling
from grim_jax.pipeline.methods import collected_states
from grim_jax.pipeline.plan import Node, pool_size
from grim_jax.policy import Policy, fresh_policy, resized
from grim_jax.stage import Params, Stage
from grim_jax.storage.checkpoints import Checkpoints
from grim_jax.storage.store import Record, Result, Store

SAMPLES = 16
"""Real and generated states saved with a generator, for figures."""


@dataclass(frozen=True)
class Job:
    """One stage of the plan, for the seeds that lack it."""

    node: Node
    seeds: Sequence[int]
    store: Store
    progress: Callable[[str, int], OnProgress]
    """Given an activity and its length in steps, returns the function that follows it."""
    checkpoints: Checkpoints

    def run(self) -> list[Result]:
        kinds = {
            "random": self._play_randomly,
            "teacher": self._teach,
            "ltm": self._consolidate,
            "generator": self._imagine,
            "twin": self._teach,
            "fisher": self._weigh,
            "scratch": self._start_afresh,
        }
        return kinds[self.node.kind]()

    def _play_randomly(self) -> list[Result]:
        return [Result(Record(scores=scores)) for scores in self._score(None, 0)]

    def _teach(self) -> list[Result]:
        c = self.node.config.teacher
        if self.node.given:
            weights = stack(map(self.node.given.weights, self.seeds))
            return self._adopt(Policy(weights, c.network, self.node.config.spec))
        env = unpadded(self._env(self.node.task))
        actions = env.distinct_actions if c.dueling else ()
        network = Dueling(c.network, actions) if c.dueling else c.network
        stage = (DQN if c.algorithm == "dqn" else PQN)(c, env, network, actions)
        rules = self._learner_rules(c)._replace(merit=highest_return)
        if c.dueling:
            rules = rules._replace(weights=lambda s: network.folded(s.learner.policy.params, env.spec))
        return train(self._driver(self.node.kind, stage, None), rules, self.checkpoints)

    def _consolidate(self) -> list[Result]:
        config, parents = self.node.config, self.node.parents
        c, teacher = config.ltm, self._policy("teacher")
        if "previous_ltm" in parents:
            ltm = self._policy("previous_ltm")
        elif c.targets == "raw" and c.network == teacher.network:
            # Without normalisation, the paper's first LTM is a copy of its teacher.
            return self._adopt(teacher)
        else:
            ltm = _fresh_policies(c.network, config.spec, stage_keys(self.seeds, "ltm weights"))
        statistics: Any = (
            np.zeros(len(self.seeds), np.float32),
            np.ones(len(self.seeds), np.float32),
        )
        if c.targets != "raw":
            count = min(c.normalisation_states, config.teacher.steps)
            statistics = _statistics(self._collect("normalisation", teacher, count), c.targets)
        pool = anchor = None
        if self.node.penalty and "previous_fisher" in parents:
            anchor = self._anchor(self.node.penalty.strength)
        shares = 2
        if "previous_generator" in parents:
            pool = self._draw("pseudo-states", labeller=ltm)
            if c.equal_shares:
                shares = len(self.node.tasks)
                c = replace(c, alpha=1 / shares)
        stage = Consolidate(c, self._env(self.node.task), shares)
        rules = self._learner_rules(c)._replace(
            merit=lowest_loss, score=self._score_ltm, score_at_start=True
        )
        inputs = ConsolidateInputs(ltm, teacher, statistics, pool, anchor)
        return train(self._driver("ltm", stage, inputs), rules, self.checkpoints)

    def _weigh(self) -> list[Result]:
        """What EWC keeps: the Fisher, and an anchor where that is not the LTM itself."""
        assert self.node.penalty is not None
        ltm, count, decay = (
            self._policy("ltm"),
            self.node.config.ewc.states,
            self.node.penalty.decay,
        )
        # Consecutive states are alike, so they are drawn from more.
        inputs = FisherInputs(ltm, self._collect("states", ltm, 5 * count))
        driver = self._driver("fisher", Fisher(count), inputs)
        kept = {"fisher": driver.layout.gather(driver.finish())}
        if "previous_fisher" in self.node.parents:
            both = joined(self._anchor(decay or 1.0), Anchor(ltm.params, kept["fisher"]))
            kept = {"fisher": both.stiffness} | ({} if decay else {"anchor": both.params})
        return [Result(Record(), of_seed(kept, i)) for i in range(len(self.seeds))]

    def _start_afresh(self) -> list[Result]:
        config = self.node.config
        labeller = self._policy("teacher" if "teacher" in self.node.parents else "ltm")
        stage, pool = Student(config.ltm, config.spec), self._draw("pseudo-states", labeller)
        rules = self._learner_rules(config.ltm)._replace(merit=lowest_loss)
        return train(self._driver("scratch", stage, pool), rules, self.checkpoints)

    def _imagine(self) -> list[Result]:
        config, parents = self.node.config, self.node.parents
        assert self.node.source is not None
        c, generator = config.generator, self.node.source.generator
        count = collected_states(config)
        if isinstance(generator, Noise):  # It needs states only to show beside its own.
            count = min(count, 2000)
        current = self._collect("states", self._policy("teacher"), count)
        keys = stage_keys(self.seeds, f"generator {self.node.task}")
        first, devices = "previous_generator" not in parents, layout(len(self.seeds))
        if isinstance(generator, Noise):
            results = [Result(Record(), {}) for _ in self.seeds]
        elif isinstance(generator, RealStates):
            stored = None if first else self._weights("previous_generator")
            stored = devices.gather(devices.each_seed(generator.store, stored, keys, current))
            results = [Result(Record(), of_seed(stored, i)) for i in range(len(self.seeds))]
        elif isinstance(generator, LimitedStates):
            shuffle = RealStates(count).store
            states = devices.gather(devices.each_seed(shuffle, None, keys, current))["states"]
            streams = [{}] * len(states) if first else self._stored("previous_generator")
            results = [
                Result(Record(), generator.pack(*mine))
                for mine in zip(streams, states, strict=True)
            ]
        else:
            earlier = None if first else self._draw("earlier states", labeller=None)
            ltm = self._feature_network(self.node.source.reads)
            steps = (config.tiles if isinstance(generator, Tiles) else c).steps
            stage = Imagine(generator, config.spec, len(self.node.tasks), steps)
            driver = self._driver("generator", stage, ImagineInputs(current, earlier, ltm))
            results = train(driver, Rules(weights=lambda state: state.params), self.checkpoints)
        weights = self._draw_inputs(generator, [result.weights for result in results], None)
        generated = Driver(Draw(generator, config.spec, SAMPLES), keys, weights).finish()
        real = devices.each_seed(_examples, current, keys)
        samples = devices.gather({"real": real, "generated": generated.states[:, 0]})
        return [result._replace(samples=of_seed(samples, i)) for i, result in enumerate(results)]

    def _feature_network(self, name: str) -> Policy | None:
        if name == "untrained":
            config, keys = self.node.config, stage_keys(self.seeds, "untrained weights")
            return _fresh_policies(config.ltm.network, config.spec, keys)
        return self._policy(name) if name else None

    def _anchor(self, scale: float) -> Anchor:
        kept = self._weights("previous_fisher")
        centre = kept["anchor"] if "anchor" in kept else self._weights("previous_ltm")
        return Anchor(centre, jax.tree.map(lambda f: scale * f, kept["fisher"]))

    def _learner_rules(self, c: LearnerConfig) -> Rules:
        spec = self.node.config.spec

        def weights(state: Any) -> Params:
            policy = state.learner.policy
            return (policy if policy.spec == spec else _resized(policy, spec)).params

        return Rules(
            weights=weights,
            score=lambda params, step: self._score(Policy(params, c.network, spec), step),
            window=c.window,
            period=c.eval_period,
        )

    def _adopt(self, policy: Policy) -> list[Result]:
        """Score weights that need no training."""
        scores = enumerate(self._score(policy, 0))
        return [Result(Record(scores=mine), of_seed(policy.params, i)) for i, mine in scores]

    def _score(self, policy: Policy | None, step: int) -> Scores:
        return score(self.node.config, self.node.tasks, self.seeds, policy, step)

    def _score_ltm(self, params: Params, step: int) -> Scores:
        config, tasks = self.node.config, self.node.tasks
        policy = Policy(params, config.ltm.network, config.spec)
        if step or "previous_ltm" not in self.node.parents:
            return self._score(policy, step)
        # The previous stage ended by playing these weights in the earlier games' same episodes.
        key, earlier = self.node.parents["previous_ltm"].key, len(tasks) - 1
        ends = [self.store.record(key, seed).scores[-earlier:] for seed in self.seeds]
        new = score(config, tasks[-1:], self.seeds, policy, 0)
        return [[s._replace(step=0) for s in a] + b for a, b in zip(ends, new, strict=True)]

    def _collect(self, activity: str, teacher: Policy, count: int) -> Collected:
        stage = Collection(self._env(self.node.task), count)
        return self._driver(activity, stage, teacher).finish()

    def _draw(self, activity: str, labeller: Policy | None) -> Pool:
        source = self.node.parents["previous_generator"].source
        assert source is not None
        stage = Draw(source.generator, self.node.config.spec, pool_size(self.node))
        inputs = self._draw_inputs(source.generator, self._stored("previous_generator"), labeller)
        return self._driver(activity, stage, inputs).finish()

    def _draw_inputs(self, generator: Any, stored: list[Params], labeller: Any) -> DrawInputs:
        if isinstance(generator, LimitedStates):
            stored = [generator.unpack(streams, self.node.config.spec) for streams in stored]
        return DrawInputs(stack(stored), labeller)

    def _driver(self, activity: str, stage: Stage, inputs: Any) -> Driver:
        keys = stage_keys(self.seeds, f"{activity} {self.node.task}")
        return Driver(stage, keys, inputs, self.progress(activity, stage.steps))

    def _env(self, task: str) -> Env:
        return make_env(task, self.node.config.env)

    def _weights(self, role: str) -> Params:
        return stack(self._stored(role))

    def _stored(self, role: str) -> list[Params]:
        return [self.store.weights(self.node.parents[role].key, seed) for seed in self.seeds]

    def _policy(self, role: str) -> Policy:
        config = self.node.config
        network = config.teacher.network if role in ("teacher", "twin") else config.ltm.network
        return Policy(self._weights(role), network, config.spec)


_fresh_policies = jax.jit(jax.vmap(fresh_policy, (None, None, 0)), static_argnums=(0, 1))
_resized = jax.jit(jax.vmap(resized, (0, None)), static_argnums=1)


def _examples(collected: Collected, key: Array) -> Array:
    return collected.sample(key, SAMPLES)


@partial(jax.jit, static_argnums=1)
def _statistics(collected: Collected, kind: str) -> tuple[Array, Array]:
    return jax.vmap(lambda one: target_statistics(one.q_values, kind))(collected)
