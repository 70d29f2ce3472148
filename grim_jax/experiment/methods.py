"""A method is a choice of parts: what it rehearses, and the settings that it changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from grim_jax import settings
from grim_jax.errors import InputError, unknown
from grim_jax.experiment.config import Config, check, method_key, method_settings
from grim_jax.experiment.user_code import UserGenerator
from grim_jax.generators.baselines import Noise, RealStates
from grim_jax.generators.gan import GAN


@dataclass(frozen=True, kw_only=True)
class Method:
    """A method of your own: `base` with another generator, other settings, or both."""

    base: str = "grim"
    generator: Any = None
    """An object with `init`, `step` and `sample`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Changes to the teacher, ltm and generator settings, as in a variant."""


class Source(NamedTuple):
    """Where a method's pseudo-states come from."""

    generator: Any
    identity: Mapping[str, Any]
    """All that it depends on, apart from earlier stages."""
    reads_ltm: bool = False


class Recipe(NamedTuple):
    """A method with every part chosen."""

    config: Config
    source: Source | None


class _Parts(NamedTuple):
    source: Callable[[Config], Source | None]
    changes: Mapping[str, Any] = {}


def collected_states(config: Config) -> int:
    """The paper's generator trains on the teacher's replay, which its steps limit."""
    return min(config.generator.states, config.teacher.steps)


def _real(config: Config) -> Source:
    count = collected_states(config)
    return Source(RealStates(count), {"source": "real", "states": count})


def _gan(config: Config) -> Source:
    identity = {"source": "gan", **settings.changed(config.generator)}
    return Source(GAN(**settings.values(config.generator)), identity, config.generator.beta > 0)


def _own(name: str, code: Any) -> Callable[[Config], Source]:
    def source(config: Config) -> Source:
        generator = UserGenerator(name, code)
        generator.check(config)
        c = config.generator
        sizes = {"steps": c.steps, "states": c.states, "pool_size": c.pool_size}
        return Source(generator, {"source": "user", "code": generator.digest(), **sizes}, True)

    return source


_BUILT_IN = {
    "none": _Parts(lambda config: None),
    "noise": _Parts(lambda config: Source(Noise(), {"source": "noise"})),
    "real": _Parts(_real),
    "repr": _Parts(_gan, {"generator.beta": 0}),
    "grim": _Parts(_gan),
}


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
        if taken := self._defined.keys() & _BUILT_IN.keys():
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
        return Recipe(config, parts.source(config))

    def _parts(self, name: str, seen: tuple[str, ...]) -> _Parts:
        if name in _BUILT_IN:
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
        )
