"""Rehearsal from a generator for each game. None is ever trained on another's states."""

from collections.abc import Mapping
from functools import cached_property

import jax
import numpy as np

from grim_jax import frozen
from grim_jax.agents.collection import Collected
from grim_jax.engine import activities
from grim_jax.engine.training import Monitoring
from grim_jax.engine.work import Work
from grim_jax.errors import InputError
from grim_jax.generators.frames import Frames, Shelf
from grim_jax.generators.stages import Imagine, ImagineInputs
from grim_jax.memories.base import same_shapes
from grim_jax.memories.learnt import require_tiles
from grim_jax.memories.rehearsal import Rehearsal
from grim_jax.networks.base import Network
from grim_jax.stage import Params
from grim_jax.storage.records import Result, Role


class Shelved(Rehearsal):
    """`grim-plus` with `tiles.per_game`. The settings fix the bytes that a game takes."""

    source, section = "frames", "tiles"

    @property
    def sampler(self) -> Shelf:
        return Shelf(Frames(self.config.tiles, self.states))

    @property
    def reads(self) -> tuple[Role, ...]:
        return Role.TEACHER, Role.LTM

    def identity(self, games: int) -> Mapping[str, object]:
        tiles = frozen.changed(self.config.tiles, "tiles")
        return {"source": self.source, "states": self.states, **tiles}

    def learn(self, work: Work, current: Collected) -> list[Result]:
        stage = Imagine(self.sampler.generator, self.spec, 1, self.config.tiles.steps)
        inputs = ImagineInputs(current, None, work.policy(Role.LTM))
        results = work.train(activities.GENERATOR, stage, inputs, Monitoring(lambda s: s.params))

        def shelve(new: np.ndarray, *old: np.ndarray) -> np.ndarray:
            """A game that is met again is the oldest on the shelf, and gives up its place."""
            return np.concatenate([*old, new[None]])[-len(work.tasks) :]

        shelves = [[next(kept)] if len(work.tasks) > 1 else [] for kept in work.lineages(self.role)]
        pairs = zip(results, shelves, strict=True)
        return [r._replace(weights=jax.tree.map(shelve, r.weights, *old)) for r, old in pairs]

    def check(self, teacher: Network) -> None:
        if self.spec.history == 1:
            raise InputError(
                f"tiles.per_game draws stacks of frames, which {self.spec.family} games lack. "
                "Set it to false"
            )
        require_tiles(self.spec, self.config.tiles.size)

    def fits(self, kept: Params, games: int) -> bool:
        return same_shapes(jax.tree.map(lambda x: x[0], kept), self.shapes)

    def footprint(self, games: int) -> Mapping[str, int]:
        c, parts = self.config.tiles, dict(super().footprint(games))
        places = (self.spec.shape[0] // c.size) ** 2
        parts["generator.states"] += self.states * places * self.spec.history
        parts["tiles.places"] = 16 * places * c.places * (c.width + c.choices)
        parts["tiles.codes"] = 1600 * places * c.codes
        return parts

    @cached_property
    def shapes(self) -> Params:
        """Of one game's weights."""
        init, key = self.sampler.generator.init, jax.random.key(0)
        return jax.eval_shape(lambda key: init(key, self._blank_context(key))[0], key)
