"""The services that a part of a method may use while its stage runs, for a batch of seeds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import jax
from jax import Array

from grim_jax.agents.collection import Collected, Collection
from grim_jax.config.schema import Config
from grim_jax.engine.activities import Activity
from grim_jax.engine.devices import Layout, layout
from grim_jax.engine.driver import Driver, OnProgress, stage_keys
from grim_jax.engine.scoring import Scores, score
from grim_jax.engine.training import Monitoring, of_seed, stack, train
from grim_jax.envs.base import Env, Family
from grim_jax.envs.tasks import game_of
from grim_jax.networks.base import Network
from grim_jax.policy import Policy, fresh_policy
from grim_jax.stage import Params, Stage
from grim_jax.storage.checkpoints import Checkpoints
from grim_jax.storage.records import Record, Result, Role, Turn, turns
from grim_jax.storage.store import Store


class Parent(Protocol):
    """A finished stage that this one reads."""

    @property
    def key(self) -> str: ...

    @property
    def tasks(self) -> tuple[str, ...]: ...

    @property
    def network(self) -> Network | None: ...

    @property
    def parents(self) -> Mapping[str, "Parent"]: ...


@dataclass(frozen=True)
class Work:
    """Every array that it takes or gives has seeds as its first axis."""

    config: Config
    family: Family
    tasks: tuple[str, ...]
    """Those seen so far. The stage trains on the last."""
    parents: Mapping[str, Parent]
    """By `Role`."""
    seeds: Sequence[int]
    store: Store
    checkpoints: Checkpoints
    progress: Callable[[str, int], OnProgress]
    """Given an activity's label and its length in steps, returns the function that follows it."""
    cycle: int = 1

    @property
    def turn(self) -> int:
        """This turn's place in the whole sequence, from 1."""
        return turns(self.config.tasks, self.cycle).index(Turn(self.tasks, self.cycle)) + 1

    @property
    def env(self) -> Env:
        return self.family.make(game_of(self.tasks[-1]), self.config.env)

    @property
    def layout(self) -> Layout:
        return layout(len(self.seeds))

    def keys(self, activity: Activity) -> Array:
        return stage_keys(self.seeds, activity.salt.format(task=Turn(self.tasks, self.cycle).name))

    def kept(self, role: str) -> Params:
        """The arrays that a parent stored."""
        return stack(map(next, self.lineages(role)))

    def lineages(self, role: str) -> list[Iterator[Params]]:
        return [lineage(self.store, self.parents, role, seed) for seed in self.seeds]

    def records(self, role: Role) -> list[Record]:
        return [self.store.record(self.parents[role].key, seed) for seed in self.seeds]

    def policy(self, role: str) -> Policy:
        network = self.parents[role].network
        assert network is not None
        return Policy(self.kept(role), network, self.family.spec)

    def fresh_policy(self, network: Network, activity: Activity) -> Policy:
        return _fresh_policies(network, self.family.spec, self.keys(activity))

    def collect(self, activity: Activity, policy: Policy, count: int) -> Collected:
        """The states that a frozen policy meets in this game."""
        return self.drive(activity, Collection(self.env, count), policy).finish()

    def drive[State, Inputs](
        self, activity: Activity, stage: Stage[State, Inputs], inputs: Inputs
    ) -> Driver[State]:
        progress = self.progress(activity.label, stage.steps)
        return Driver(stage, self.keys(activity), inputs, progress)

    def train[State, Inputs](
        self,
        activity: Activity,
        stage: Stage[State, Inputs],
        inputs: Inputs,
        monitoring: Monitoring[State],
    ) -> list[Result]:
        return train(self.drive(activity, stage, inputs), monitoring, self.checkpoints)

    def score(
        self, policy: Policy | None, step: int, tasks: Sequence[str] = (), episodes: int = 0
    ) -> Scores:
        """Play `tasks`, or else every game so far. With no policy, play at random."""
        rules = replace(self.config.eval, episodes=episodes or self.config.eval.episodes)
        config = replace(self.config, eval=rules)
        return score(config, tasks or self.tasks, self.seeds, policy, step, self.family)

    def adopt(self, policy: Policy) -> list[Result]:
        """The results of weights that need no training."""
        scores = enumerate(self.score(policy, 0))
        return [Result(Record(scores=mine), of_seed(policy.params, i)) for i, mine in scores]


def lineage(store: Store, parents: Mapping[str, Parent], role: str, seed: int) -> Iterator[Params]:
    """What the parent in that role stored, then what its own did, and so on."""
    while role in parents:
        yield store.weights(parents[role].key, seed)
        parents = parents[role].parents


_fresh_policies = jax.jit(jax.vmap(fresh_policy, (None, None, 0)), static_argnums=(0, 1))
