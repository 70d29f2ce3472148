"""Rehearsal from real states, the ceiling. The host fills the pool, from one game at a time."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grim_jax.agents.collection import Collected
from grim_jax.engine import activities
from grim_jax.engine.activities import Activity
from grim_jax.engine.work import Work
from grim_jax.errors import InputError
from grim_jax.generators.stages import Draw, DrawInputs, Label, Pool
from grim_jax.memories import streams
from grim_jax.memories.base import Lineage, size_of
from grim_jax.memories.learnt import Adversarial
from grim_jax.memories.rehearsal import Rehearsal
from grim_jax.memories.shelved import Shelved
from grim_jax.policy import Policy
from grim_jax.spec import Spec
from grim_jax.stage import Params
from grim_jax.storage.records import Record, Result

_PLACES = Spec("places", (2,), "int32", actions=0)
"""Stands for a state while a pool is drawn: its game, and its row in that game."""

Games = Iterable[tuple[int, Iterable[np.ndarray]]]
"""Each game's number, and its states in pieces."""


@dataclass(frozen=True)
class AnyState:
    """A `Sampler` that gives every state the same chance. Games have equally many."""

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        if "states" in params:
            return params["states"][jax.random.randint(key, (n,), 0, len(params["states"]))]
        rows = jax.random.randint(key, (n,), 0, params["counts"].sum())
        return jnp.stack(jnp.divmod(rows, params["counts"][0]), axis=1)


@dataclass(frozen=True)
class AnyGame:
    """A `Sampler` that gives every game the same chance."""

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        game_key, row_key = jax.random.split(key)
        game = jax.random.randint(game_key, (n,), 0, len(params["counts"]))
        row = jax.random.randint(row_key, (n,), 0, params["counts"][game])
        return params["states"][game, row] if "states" in params else jnp.stack([game, row], axis=1)


class Stored(Rehearsal):
    """Given only each game's `counts`, its sampler draws places instead of states."""

    stores_states = True

    @abstractmethod
    def contents(self, kept: Lineage, games: int) -> tuple[list[int], Games]:
        """How many states each game has, and the states."""

    def draw(
        self,
        work: Work,
        activity: Activity,
        kept: Sequence[Lineage],
        games: int,
        n: int,
        labeller: Policy | None,
    ) -> Pool:
        counts, contents = zip(*(self.contents(mine, games) for mine in kept), strict=True)
        inputs = DrawInputs({"counts": np.array(counts, np.int32)}, None)
        drawn = work.drive(activity, Draw(self.sampler, _PLACES, n), inputs).finish()
        places = work.layout.gather(drawn.states)
        states = np.zeros((*places.shape[:-1], *self.spec.shape), self.spec.dtype)
        for into, mine, theirs in zip(states, places, contents, strict=True):
            _fill(into, mine, theirs)
        states = work.layout.spread(states)
        if labeller is None:
            return Pool(states, None)
        labels = work.drive(activity, Label(self.spec, n), (states, labeller)).finish()
        return Pool(states, labels)

    def footprint(self, games: int) -> Mapping[str, int]:
        return {"generator.states": self.states * (self.spec.step_bytes + self.spec.state_bytes)}

    def recall_footprint(self) -> Mapping[str, int]:
        """On a CPU the host's arrays count too: a game's states, then a second pool."""
        pool = super().recall_footprint()["ltm.pool_size"]
        host = max(pool, self.states * self.spec.state_bytes) * (jax.default_backend() == "cpu")
        return {"ltm.pool_size": pool, "ltm.pool_size or generator.states": host}

    def _shuffled(self, work: Work, current: Collected) -> np.ndarray:
        keys = work.keys(activities.SAMPLES)
        return work.layout.gather(work.layout.each_seed(_Take(self.states), current, keys))


class RealStates(Stored):
    """Every collected state. A stage saves its own game's alone."""

    source, sampler = "real", AnyState()

    def identity(self, games: int) -> Mapping[str, object]:
        return {"source": self.source, "states": self.states}

    def learn(self, work: Work, current: Collected) -> list[Result]:
        record = Record(carried=len(work.tasks) * self.states * self.spec.state_bytes)
        return [Result(record, {"states": mine}) for mine in self._shuffled(work, current)]

    def contents(self, kept: Lineage, games: int) -> tuple[list[int], Games]:
        def newest_first(left: int) -> Iterator[tuple[int, list[np.ndarray]]]:
            while left:  # A stage of format 1 holds the earlier games too.
                held = next(kept)["states"].reshape(-1, self.states, *self.spec.shape)
                left -= len(held)
                yield from ((left + i, [states]) for i, states in enumerate(held))

        return [self.states] * games, newest_first(games)

    def opened(self, kept: Lineage, games: int) -> Params:
        by_game = dict(self.contents(kept, games)[1])
        return {"states": np.concatenate([x for game in range(games) for x in by_game[game]])}

    def whole(self, kept: Lineage, games: int) -> Params:
        return self.opened(kept, games)

    def fits(self, kept: Params, games: int) -> bool:
        return len(kept["states"]) == games * self.states


class LimitedStates(Stored):
    """As many bytes of compressed states as the GAN of the same settings has weights.

    With `tiles.per_game`, as many as the generators of all the run's games.
    """

    source, sampler = "real-limited", AnyGame()

    @cached_property
    def budget(self) -> int:
        if self.config.tiles.per_game:
            (shelved := Shelved(self.config, self.spec, self.network)).check(self.network)
            return len(self.config.tasks) * size_of(shelved.shapes)
        config = replace(self.config, generator=replace(self.config.generator, beta=0))
        (gan := Adversarial(config, self.spec, self.network)).check(self.network)
        return size_of(gan.shapes[0])

    def identity(self, games: int) -> Mapping[str, object]:
        return {"source": self.source, "states": self.states, "bytes": self.budget}

    def learn(self, work: Work, current: Collected) -> list[Result]:
        results = []
        for kept, new in zip(work.lineages(self.role), self._shuffled(work, current), strict=True):
            old: Params = next(kept, {})
            if work.cycle > 1:  # The oldest stream is this game's own.
                old = {f"game_{i}": old[f"game_{i + 1}"] for i in range(len(old) - 1)}
            results.append(Result(Record(), streams.pack(old, new, self.budget)))
        return results

    def contents(self, kept: Lineage, games: int) -> tuple[list[int], Games]:
        packed = [stream for _, stream in sorted(next(kept).items())]
        counts = [sum(map(len, streams.unpack(stream, self.spec))) for stream in packed]
        if not all(counts):
            raise InputError(f"real-limited cannot fit a state per game in {self.budget} bytes")
        return counts, enumerate(streams.unpack(stream, self.spec) for stream in packed)

    def opened(self, kept: Lineage, games: int) -> Params:
        counts, contents = self.contents(kept, games)
        states = np.zeros((games, max(counts), *self.spec.shape), self.spec.dtype)
        for game, pieces in contents:
            states[game, : counts[game]] = np.concatenate(list(pieces))
        return {"states": states, "counts": np.array(counts, np.int32)}


@dataclass(frozen=True)
class _Take:
    n: int

    def __call__(self, collected: Collected, key: Array) -> Array:
        return collected.take(key, self.n)


def _fill(pool: np.ndarray, places: np.ndarray, contents: Games) -> None:
    games, rows = np.moveaxis(places, -1, 0)
    for game, pieces in contents:
        first = 0
        for piece in pieces:
            here = (games == game) & (first <= rows) & (rows < first + len(piece))
            for batch, wanted, row in zip(pool, here, rows, strict=True):  # So no copy is large.
                batch[wanted] = piece[row[wanted] - first]
            first += len(piece)
