"""Memories that add a penalty to the LTM's loss: EWC, and a user's regulariser."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from grim_jax.agents.collection import Collected
from grim_jax.consolidation.fisher import Anchor, Fisher, FisherInputs, joined
from grim_jax.engine import activities
from grim_jax.engine.training import check_finite, of_seed
from grim_jax.engine.work import Work
from grim_jax.generators.base import Context
from grim_jax.memories.base import Memory, Recalled, same_shapes, size_of
from grim_jax.networks.base import Network
from grim_jax.own import Own, shapes
from grim_jax.policy import Policy, blank_policy
from grim_jax.stage import Params, PyTree
from grim_jax.storage.records import Kind, Record, Result, Role


@dataclass(frozen=True)
class EWC(Memory):
    """It keeps the Fisher, and an anchor where that is not the LTM itself."""

    strength: float
    decay: float | None = None
    """With it, the penalty is online: the latest LTM is the only anchor."""
    kind, role, section = Kind.FISHER, Role.PREVIOUS_FISHER, "ltm"
    reads = Role.LTM, Role.PREVIOUS_LTM

    def identity(self, games: int) -> Mapping[str, object]:
        return {"states": self.config.ewc.states, **({"decay": self.decay} if games > 1 else {})}

    @property
    def game_steps(self) -> int:
        """Consecutive states are alike, so the Fisher's are drawn from more."""
        return 5 * self.config.ewc.states

    def recall_identity(self) -> Mapping[str, object]:
        return {"ewc": self.strength}

    def run(self, work: Work) -> list[Result]:
        ltm, count = work.policy(Role.LTM), self.config.ewc.states
        inputs = FisherInputs(ltm, work.collect(activities.STATES, ltm, self.game_steps))
        fisher = work.drive(activities.FISHER, Fisher(count), inputs).finish()
        kept = {"fisher": work.layout.gather(fisher)}
        if self.role in work.parents:
            both = joined(self._anchor(work, self.decay or 1.0), Anchor(ltm.params, kept["fisher"]))
            kept = {"fisher": both.stiffness} | ({} if self.decay else {"anchor": both.params})
        return [Result(Record(), of_seed(kept, i)) for i in range(len(work.seeds))]

    def recall(self, work: Work, ltm: Policy) -> Recalled:
        return Recalled(penalty=self._anchor(work, self.strength))

    def footprint(self, games: int) -> Mapping[str, int]:
        return {"ewc.states": self.game_steps * self.spec.step_bytes}

    def _anchor(self, work: Work, scale: float) -> Anchor:
        kept = work.kept(self.role)
        centre = kept["anchor"] if "anchor" in kept else work.kept(Role.PREVIOUS_LTM)
        return Anchor(centre, jax.tree.map(lambda f: scale * f, kept["fisher"]))


class OwnRegulariser(Own):
    noun, functions = "regulariser", ("update", "penalty")

    def update(self, kept: PyTree, key: Array, context: Context) -> PyTree:
        kept = self.call("update", kept, key, context)
        self.require(shapes(kept) is not None, "update", "must return arrays, in dicts or tuples")
        return jax.tree.map(jnp.asarray, kept)

    def penalty(self, kept: PyTree, params: Params) -> Array:
        self.require_array("penalty", value := self.call("penalty", kept, params), (), "float32")
        return value


class OwnPenalty(struct.PyTreeNode):
    """A `Penalty`."""

    kept: PyTree
    regulariser: OwnRegulariser = struct.field(pytree_node=False)

    def penalty(self, params: Params) -> Array:
        return self.regulariser.penalty(self.kept, params)


@dataclass(frozen=True)
class Regularised(Memory):
    """A user's regulariser. Of the pytree that it keeps, tracing gives back the structure."""

    regulariser: OwnRegulariser
    kind, role, section = Kind.REGULARISER, Role.PREVIOUS_REGULARISER, "ltm"
    reads = (Role.LTM,)

    def identity(self, games: int) -> Mapping[str, object]:
        return {"code": self.regulariser.digest, "states": self.config.regulariser.states}

    @property
    def game_steps(self) -> int:
        return self.config.regulariser.states

    def fits(self, kept: Params, games: int) -> bool:
        return same_shapes(kept, _by_position(self._shapes(games)))

    def run(self, work: Work) -> list[Result]:
        ltm, games = work.policy(Role.LTM), len(work.tasks)
        states = work.collect(activities.STATES, ltm, self.config.regulariser.states)
        earlier = self._load(work) if games > 1 else None
        update, keys = _Update(self.regulariser, games), work.keys(activities.REGULARISER)
        kept = work.layout.gather(work.layout.each_seed(update, earlier, keys, ltm, states))
        check_finite(jax.tree.leaves(kept), step=0)
        return [Result(Record(), of_seed(_by_position(kept), i)) for i in range(len(work.seeds))]

    def recall(self, work: Work, ltm: Policy) -> Recalled:
        return Recalled(penalty=OwnPenalty(self._load(work), self.regulariser))

    def check(self, teacher: Network) -> None:
        params = blank_policy(self.network, self.spec).params
        for games in range(1, min(max(len(self.config.tasks), 2), 3)):
            jax.eval_shape(jax.grad(self.regulariser.penalty, 1), self._shapes(games), params)

    def footprint(self, games: int) -> Mapping[str, int]:
        return {
            "regulariser.states": self.config.regulariser.states * self.spec.step_bytes,
            "what your regulariser keeps": 2 * size_of(self._shapes(games)),
        }

    def _shapes(self, turns: int) -> PyTree:
        def after(key: Array) -> PyTree:
            kept = None
            for turn in range(1, turns + 1):
                seen = min(turn, len(self.config.tasks))
                kept = self.regulariser.update(kept, key, self._blank_context(key, seen))
            return kept

        return jax.eval_shape(after, jax.random.key(0))

    def _load(self, work: Work) -> PyTree:
        leaves, structure = jax.tree.flatten(self._shapes(work.turn - 1))
        arrays = work.kept(self.role)
        return jax.tree.unflatten(
            structure,
            [
                arrays[str(i)] if x.size else jnp.zeros((len(work.seeds), *x.shape), x.dtype)
                for i, x in enumerate(leaves)
            ],
        )


def _by_position(kept: PyTree) -> dict[str, PyTree]:
    return {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(kept)) if leaf.size}


@dataclass(frozen=True)
class _Update:
    """A class, not a closure, so that an equal regulariser compiles nothing new."""

    regulariser: OwnRegulariser
    games: int

    def __call__(self, kept: PyTree, key: Array, ltm: Policy, states: Collected) -> PyTree:
        context = Context(spec=ltm.spec, sample=states.sample, ltm=ltm, tasks_seen=self.games)
        return self.regulariser.update(kept, key, context)
