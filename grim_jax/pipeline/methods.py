"""A method is a choice of parts: what it rehearses, and the settings that it changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from grim_jax import settings
from grim_jax.config.schema import Config, check, method_key, method_settings
from grim_jax.consolidation.config import EWCConfig
from grim_jax.errors import InputError, unknown
from grim_jax.generators.base import Context
from grim_jax.generators.baselines import Noise, RealStates
from grim_jax.generators.gan import GAN
from grim_jax.generators.limited import LimitedStates
from grim_jax.generators.tiles import Tiles
from grim_jax.pipeline.user_code import UserGenerator


@dataclass(frozen=True, kw_only=True)
class Method:
    """A method of your own: `base` with another generator, other settings, or both."""

    base: str = "grim"
    generator: Any = None
    """An object with `init`, `step` and `sample`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Changes to the teacher, ltm, generator, tiles, ewc and scratch settings, as in a variant."""


class Source(NamedTuple):
    """Where a method's pseudo-states come from."""

    generator: Any
    identity: Mapping[str, Any]
    """All that it depends on, apart from earlier stages."""
    reads: str = ""
    """The network that it trains against, if any, as in `generator.feature_network`."""


class Penalty(NamedTuple):
    """A form of EWC."""

    strength: float
    decay: float | None = None
    """With it, the penalty is online: the latest LTM is the only anchor."""


class Recipe(NamedTuple):
    """A method with every part chosen."""

    config: Config
    source: Source | None
    penalty: Penalty | None


class _Parts(NamedTuple):
    source: Callable[[Config], Source | None] = lambda config: None
    changes: Mapping[str, Any] = {}
    penalty: Callable[[EWCConfig], Penalty | None] = lambda config: None


def collected_states(config: Config) -> int:
    """The paper's generator trains on the teacher's replay, which its steps limit."""
    return min(config.generator.states, config.teacher.steps)


def _real(config: Config) -> Source:
    count = collected_states(config)
    return Source(RealStates(count), {"source": "real", "states": count})


def _real_limited(config: Config) -> Source:
    """It may store as many bytes as the GAN of the same settings has weights."""
    count, spec = collected_states(config), config.spec
    context = Context(spec=spec, sample=lambda key, n: jnp.zeros((n, *spec.shape), spec.dtype))
    gan = GAN(**settings.values(config.generator) | {"beta": 0})
    weights = jax.eval_shape(lambda: gan.init(jax.random.key(0), context)[0])
    budget = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(weights))
    identity = {"source": "real-limited", "states": count, "bytes": budget}
    return Source(LimitedStates(count, budget), identity)


def _gan(config: Config) -> Source:
    c = config.generator
    identity = {"source": "gan", **settings.changed(c)}
    return Source(GAN(**settings.values(c)), identity, c.feature_network if c.beta else "")


def _tiles(config: Config) -> Source:
    c, spec = config.tiles, config.spec
    if len(spec.shape) != 3:
        raise InputError(f"grim-plus draws images, and the states of {config.tasks[0]} are not")
    if spec.family == "atari" and spec.shape[0] % c.size:
        raise InputError(f"tiles.size must divide {spec.shape[0]}, and {c.size} does not")
    sizes = {"states": collected_states(config), "pool_size": config.generator.pool_size}
    return Source(Tiles(c, sizes["states"]), {"source": "tiles", **sizes, **settings.changed(c)})


def _learnt(config: Config) -> Source:
    return (_gan if config.generator.kind == "gan" else _tiles)(config)


def _own(name: str, code: Any) -> Callable[[Config], Source]:
    def source(config: Config) -> Source:
        generator = UserGenerator(name, code)
        generator.check(config)
        c = config.generator
        sizes = {"steps": c.steps, "states": c.states, "pool_size": c.pool_size}
        return Source(generator, {"source": "user", "code": generator.digest(), **sizes}, "ltm")

    return source


_BUILT_IN = {
    "none": _Parts(),
    "noise": _Parts(lambda config: Source(Noise(), {"source": "noise"})),
    "real": _Parts(_real),
    "real-limited": _Parts(_real_limited),
    "ewc": _Parts(penalty=lambda ewc: Penalty(ewc.strength)),
    "online-ewc": _Parts(penalty=lambda ewc: Penalty(ewc.online_strength, ewc.decay)),
    "repr": _Parts(_learnt, {"generator.beta": 0}),
    "grim": _Parts(_learnt),
    "grim-plus": _Parts(
        _learnt, {"generator.kind": "tiles", "ltm.targets": "advantage", "ltm.equal_shares": True}
    ),
}
_RESERVED = {"none", "noise", "real", "repr", "grim"}
"""Any other built-in name gives way to a user's, so that a new method breaks no config."""


class MethodTable:
    """The methods that one run can name: ours, the config's variants, and the user's."""

    def __init__(self, config: Config, own: Mapping[str, Method]) -> None:
        self._config = config
        self._defined = {
            v.name: Method(base=v.base, settings=dict(v.changes)) for v in config.variants
        }
        for spelling, method in own.items():
            if not isinstance(method, Method):
                raise InputError(f"{spelling} is a {type(method).__name__}, not a grim_jax.Method")
            if method_key(spelling) in self._defined:
                raise InputError(f"method {spelling} is defined twice")
            self._defined[method_key(spelling)] = method
        if taken := self._defined.keys() & _RESERVED:
            raise InputError(f"{min(taken)} is a built-in method: give yours another name")

    def can_build(self, name: str, seen: tuple[str, ...] = ()) -> bool:
        """False for a method that needs code which this run was not given."""
        name = method_key(name)
        if name in self._defined and name not in seen:
            return self.can_build(self._defined[name].base, (*seen, name))
        return name in _BUILT_IN

    def recipe(self, name: str) -> Recipe:
        name = method_key(name)
        parts = self._parts(name, ())
        config = replace(self._config, methods=(name,)).override(parts.changes)
        if config.teachers and config.teacher != self._config.teacher:
            raise InputError(f"{name} changes teacher settings, but this run's teachers are given")
        try:
            check(config)
        except InputError as error:
            raise InputError(f"{name}: {error}" if name in self._defined else str(error)) from None
        return Recipe(config, parts.source(config), parts.penalty(config.ewc))

    def _parts(self, name: str, seen: tuple[str, ...]) -> _Parts:
        if name in _BUILT_IN and (name not in self._defined or name in seen):
            return _BUILT_IN[name]
        if name in seen:
            raise InputError(f"method {name} is its own base")
        if name not in self._defined:
            advice = "A method of your own needs its code: --methods FILE.py:NAME."
            raise unknown("method", name, [*_BUILT_IN, *self._defined], advice)
        method = self._defined[name]
        base = self._parts(method_key(method.base), (*seen, name))
        return _Parts(
            base.source if method.generator is None else _own(name, method.generator),
            {**base.changes, **method_settings(f"method {name}", method.settings)},
            base.penalty,
        )
