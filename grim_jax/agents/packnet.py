"""PackNet (Mallya and Lazebnik 2018): each game owns some of the weights, for ever.

Games share out the hidden layers' matrices. Each has its own copy of the rest, which is small: the
biases, the norms and the output layer. Masks are kept by a leaf's position among the weights.
"""

from dataclasses import dataclass
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.agents.acting import Actor
from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.dqn import DQN
from grim_jax.agents.learner import Earlier, Learner
from grim_jax.agents.pqn import PQN
from grim_jax.envs.base import Env
from grim_jax.networks.base import Network
from grim_jax.stage import Metrics, Params, PyTree


class Packed(TypedDict):
    owner: dict[str, np.ndarray]
    """The turn that each shared weight belongs to, from 1. A free weight has 0."""
    own: dict[str, dict[str, np.ndarray]]
    """By turn, the weights that are not shared."""


def shared_leaves(params: Params) -> list[bool]:
    """Of one seed's weights, or their shapes."""
    leaves = jax.tree.leaves_with_path(params)
    return [leaf.ndim > 1 and path[0].key != "head" for path, leaf in leaves]


def claimed(before: Packed | None, params: Params) -> Packed:
    """Give the next turn the free weights that pruning has left."""
    owner, own = (dict(before["owner"]), dict(before["own"])) if before else ({}, {})
    turn, mine = len(own) + 1, {}
    leaves = zip(jax.tree.leaves(params), shared_leaves(params), strict=True)
    for i, (weights, shared) in enumerate(leaves):
        if shared:
            old = owner.get(str(i), np.zeros(weights.shape, np.uint8))
            new = np.where((old == 0) & (weights != 0), turn, old.astype(int))
            owner[str(i)] = new.astype(np.min_scalar_type(turn))
        else:
            mine[str(i)] = weights
    return {"owner": owner, "own": {**own, str(turn): mine}}


def unpacked(packed: Packed, params: Params, back: int) -> Params:
    """From any later weights, those of the turn that is `back` before the last one packed."""
    turn, (leaves, structure) = len(packed["own"]) - back, jax.tree.flatten(params)
    found = dict(packed["own"][str(turn)])
    for name, owner in packed["owner"].items():
        found[name] = np.where((owner > 0) & (owner <= turn), leaves[int(name)], np.float32(0))
    return jax.tree.unflatten(structure, [found[str(i)] for i in range(len(leaves))])


def free(packed: Packed | None, params: Params) -> Params:
    """Which weights no turn owns."""
    leaves, structure = jax.tree.flatten(params)
    owners = packed["owner"] if packed else {}
    masks = [owners.get(str(i), np.zeros(leaf.shape)) == 0 for i, leaf in enumerate(leaves)]
    return jax.tree.unflatten(structure, masks)


def pruned(learner: Learner, share: float) -> Learner:
    """Zero and freeze that share of each shared matrix's trainable weights: the smallest."""
    leaves, structure = jax.tree.flatten(params := learner.policy.params)
    masks = jax.tree.leaves(learner.trainable)
    for i in np.flatnonzero(shared_leaves(params)):
        sizes = jnp.where(masks[i], jnp.abs(leaves[i]), jnp.nan)
        small = sizes <= jnp.nanquantile(sizes, share)
        leaves[i], masks[i] = jnp.where(small, 0, leaves[i]), masks[i] & ~small
    policy = learner.policy.replace(params=jax.tree.unflatten(structure, leaves))
    return learner._replace(policy=policy, trainable=jax.tree.unflatten(structure, masks))


@dataclass(frozen=True)
class Pruning:
    """A `Stage` that learns by `algorithm`, prunes on the way, and goes on with what is left."""

    config: TeacherConfig
    env: Env
    network: Network
    algorithm: type[DQN] | type[PQN]
    share: float
    retrain: float

    @property
    def steps(self) -> int:
        return self.config.steps

    @property
    def stride(self) -> int:
        return self._inner.stride

    def init(self, key: Array, earlier: Earlier) -> PyTree:
        return self._inner.init(key, earlier)

    def step(
        self, state: PyTree, earlier: Earlier, key: Array, iteration: Array
    ) -> tuple[PyTree, Metrics]:
        due = iteration == int(self.steps * (1 - self.retrain)) // self.stride
        learner = jax.lax.cond(due, lambda x: pruned(x, self.share), lambda x: x, state.learner)
        return self._inner.step(state._replace(learner=learner), earlier, key, iteration)

    def with_actor(self, state: PyTree, actor: Actor, iteration: Array) -> PyTree:
        return self._inner.with_actor(state, actor, iteration)

    @property
    def _inner(self) -> DQN | PQN:
        return self.algorithm(self.config, self.env, self.network)
