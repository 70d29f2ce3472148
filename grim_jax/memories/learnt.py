"""Rehearsal from a generator that is trained afresh after each game: ours, or a user's."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import jax
from jax import Array

from grim_jax import frozen, settings
from grim_jax.agents.collection import Collected
from grim_jax.engine import activities
from grim_jax.engine.training import Monitoring
from grim_jax.engine.work import Work
from grim_jax.errors import InputError
from grim_jax.generators.base import Generator
from grim_jax.generators.gan import GAN, REVISION
from grim_jax.generators.own import OwnGenerator
from grim_jax.generators.stages import Imagine, ImagineInputs
from grim_jax.generators.tiles import Tiles
from grim_jax.memories.base import same_shapes, size_of
from grim_jax.memories.format_1 import released_digest
from grim_jax.memories.rehearsal import Rehearsal
from grim_jax.networks.base import Network
from grim_jax.policy import Policy, depth
from grim_jax.spec import Spec
from grim_jax.stage import Params, PyTree
from grim_jax.storage.records import Result, Role


class Learnt(Rehearsal):
    @property
    @abstractmethod
    def sampler(self) -> Generator: ...

    @property
    def steps(self) -> int:
        return self.config.generator.steps

    @property
    def earlier_states(self) -> int:
        """How many it draws from the previous generator: at most a batch per update."""
        c = self.config.generator
        return min(c.pool_size, c.steps * c.batch_size)

    def judge(self, work: Work) -> Policy | None:
        """The frozen network that it trains against, as `context.ltm`."""
        return None

    def learn(self, work: Work, current: Collected) -> list[Result]:
        games, earlier = len(work.tasks), None
        if games > 1:
            kept, n = work.lineages(self.role), self.earlier_states
            earlier = self.draw(work, activities.EARLIER_STATES, kept, games - 1, n, None)
        stage = Imagine(self.sampler, self.spec, games, self.steps)
        inputs = ImagineInputs(current, earlier, self.judge(work))
        return work.train(activities.GENERATOR, stage, inputs, Monitoring(lambda s: s.params))

    def footprint(self, games: int) -> Mapping[str, int]:
        pool = self.earlier_states * self.spec.state_bytes * (games > 1)
        return {**super().footprint(games), "generator.pool_size": pool}

    def fits(self, kept: Params, games: int) -> bool:
        return same_shapes(kept, self.shapes[0])

    @cached_property
    def shapes(self) -> tuple[Params, PyTree]:
        """Of its weights, and of the rest of its training state."""

        def init(key: Array) -> tuple[Params, PyTree]:
            return self.sampler.init(key, self._blank_context(key, steps=self.steps))

        return jax.eval_shape(init, jax.random.key(0))


class Adversarial(Learnt):
    """The paper's GAN."""

    source, revision = "gan", REVISION

    @cached_property
    def sampler(self) -> GAN:
        return GAN(**settings.values(self.config.generator))

    @property
    def reads(self) -> tuple[Role, ...]:
        c = self.config.generator
        judge = Role.TWIN if c.feature_network == "twin" else Role.LTM
        return (Role.TEACHER, judge) if c.beta else (Role.TEACHER,)

    def identity(self, games: int) -> Mapping[str, object]:
        return {"source": self.source, **frozen.changed(self.config.generator, "generator")}

    def judge(self, work: Work) -> Policy | None:
        if not (c := self.config.generator).beta:
            return None
        if c.feature_network == "untrained":
            return work.fresh_policy(self.network, activities.UNTRAINED_WEIGHTS)
        return work.policy(self.reads[-1])

    def check(self, teacher: Network) -> None:
        c = self.config.generator
        if not 1 <= len(c.channels) <= 4:
            raise InputError("generator.channels must list from 1 to 4 numbers")
        twin = c.feature_network == "twin"
        if c.beta and c.feature_layer > (n := depth(teacher if twin else self.network, self.spec)):
            advice = f"Set it from 1 to {n}" if n else "Use repr, which has no feature critic"
            raise InputError(
                f"generator.feature_layer is {c.feature_layer}, but the "
                f"{'twin' if twin else 'LTM'} has only {n} hidden layers. {advice}"
            )

    def footprint(self, games: int) -> Mapping[str, int]:
        c = self.config.generator
        # A twin's layers need not match the LTM's, so its critic is sized as if on the last.
        layer = min(c.feature_layer, depth(self.network, self.spec))
        sized = replace(
            self, config=replace(self.config, generator=replace(c, feature_layer=layer))
        )
        weights, state = sized.shapes
        width = "channels" if self.spec.is_screen else "hidden"
        return {
            **super().footprint(games),
            "generator.batch_size": c.batch_size * 8 * self.spec.state_bytes,
            # Each with its gradient and Adam's moments, and the generator with its average too.
            f"generator.{width} or generator.latents": 5 * size_of(weights),
            "generator.critic_hidden or generator.critic_channels": 4 * size_of(state.critics),
        }


class Tiled(Learnt):
    """The tile generator of `grim-plus`."""

    source, section = "tiles", "tiles"

    @property
    def sampler(self) -> Tiles:
        return Tiles(self.config.tiles, self.states)

    @property
    def steps(self) -> int:
        return self.config.tiles.steps

    @property
    def earlier_states(self) -> int:
        return min(self.config.generator.pool_size, self.states)

    def identity(self, games: int) -> Mapping[str, object]:
        sizes = {"states": self.states, "pool_size": self.config.generator.pool_size}
        tiles = frozen.changed(self.config.tiles, "tiles")
        tiles.pop("choices", None)
        return {"source": self.source, **sizes, **tiles}

    def check(self, teacher: Network) -> None:
        require_tiles(self.spec, self.sampler.suited(self.spec).size)

    def footprint(self, games: int) -> Mapping[str, int]:
        c, parts = self.sampler.suited(self.spec), dict(super().footprint(games))
        parts["generator.states"] += 4 * self.states * (self.spec.shape[0] // c.size) ** 2
        parts["tiles.batch_size"] = 12 * c.batch_size * c.places * c.codes
        parts["tiles.width"] = 16 * c.width * (c.width + c.codes)
        return parts


def require_tiles(spec: Spec, size: int) -> None:
    """Refuse observations that tiles of that size cannot cover."""
    if len(shape := spec.shape) != 3 or shape[0] != shape[1] or spec.dtype == "float32":
        raise InputError(
            "grim-plus draws images of shape (side, side, channels), as bool or uint8, and "
            f"{spec.family} has {spec.dtype} of shape {shape}. The GAN draws "
            "anything: use grim or repr, with --ltm.targets advantage --ltm.equal-shares"
        )
    if shape[0] % size:
        sizes = ", ".join(str(n) for n in range(1, shape[0] + 1) if shape[0] % n == 0)
        raise InputError(f"tiles.size must divide {shape[0]}, and {size} does not. Use {sizes}")


@dataclass(frozen=True)
class OwnRehearsal(Learnt):
    """A user's generator."""

    generator: OwnGenerator
    format_1: str = ""
    """The hash that format 1 gave the code, if its keys are in use."""
    source = "user"

    @property
    def sampler(self) -> OwnGenerator:
        return self.generator

    @property
    def reads(self) -> tuple[Role, ...]:
        return Role.TEACHER, Role.LTM

    def identity(self, games: int) -> Mapping[str, object]:
        c = self.config.generator
        facts = {"source": self.source, "steps": c.steps, "states": c.states}
        if self.format_1:
            return facts | {"code": self.format_1, "pool_size": c.pool_size}
        return facts | {"code": self.generator.digest, "pool_size": self.earlier_states}

    def as_format_1(self, digest: str) -> Self:
        return replace(self, format_1=digest or released_digest(self.generator.code))

    def judge(self, work: Work) -> Policy:
        return work.policy(Role.LTM)

    def check(self, teacher: Network) -> None:
        def once(key: Array, params: Params, state: PyTree) -> None:
            self.generator.step(params, state, key, self._blank_context(key, steps=self.steps))
            self.generator.sample(params, key, 3, self.spec)

        jax.eval_shape(once, jax.random.key(0), *self.shapes)

    def footprint(self, games: int) -> Mapping[str, int]:
        return {**super().footprint(games), "the size of your generator": size_of(self.shapes)}
