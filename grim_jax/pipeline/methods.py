"""A method is a choice of parts, and the settings that it changes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from grim_jax.agents.own import OwnAlgorithm
from grim_jax.config.schema import Config, method_key, method_settings
from grim_jax.consolidation.objectives import OwnObjective
from grim_jax.envs.base import Family
from grim_jax.envs.families import family_of
from grim_jax.errors import InputError, unknown
from grim_jax.generators.own import OwnGenerator
from grim_jax.memories.base import Memory
from grim_jax.memories.baselines import Masks, StoredTransitions
from grim_jax.memories.learnt import Adversarial, OwnRehearsal, Tiled
from grim_jax.memories.regularisers import EWC, OwnRegulariser, Regularised
from grim_jax.memories.rehearsal import RandomInputs, Rehearsal
from grim_jax.memories.shelved import Shelved
from grim_jax.memories.stored import LimitedStates, RealStates
from grim_jax.networks.base import Network
from grim_jax.networks.own import OwnNetwork
from grim_jax.pipeline.consolidate import Consolidation, Distiller
from grim_jax.pipeline.recipe import MakeLearning, Recipe
from grim_jax.pipeline.reinforce import Compression, Finetuning, Packing
from grim_jax.pipeline.teach import Pretrained, Trained
from grim_jax.spec import Spec
from grim_jax.storage.agents import AgentFile


@dataclass(frozen=True, kw_only=True)
class Method:
    """A method of your own: `base`, with any of its parts or settings replaced."""

    base: str = "grim"
    generator: object = None
    """An object with `init`, `step` and `sample`."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """Changes to settings, as in a variant."""
    regulariser: object = None
    """An object with `update` and `penalty`."""
    objective: object = None
    """An object with `statistics`, `label` and `loss`."""
    network: object = None
    """The LTM's, such as a `FlaxNetwork`."""
    teacher: object = None
    """A network for our teachers, or an object with `init` and `step` that replaces them."""


_PARTS = "generator", "regulariser", "objective", "network", "teacher"
MakeMemory = Callable[[Config, Spec, Network], Memory]


class Choices(NamedTuple):
    """What a method's name stands for."""

    rehearsal: MakeMemory | None = None
    regulariser: MakeMemory | None = None
    defining: Mapping[str, object] = {}
    """The settings that make a built-in method what it is."""
    changes: Mapping[str, object] = {}
    """The settings of the variants and the user's methods that are built on it."""
    objective: OwnObjective | None = None
    network: OwnNetwork | None = None
    teacher_network: OwnNetwork | None = None
    algorithm: OwnAlgorithm | None = None
    learning: MakeLearning | None = Consolidation
    other_memory: MakeMemory | None = None
    refuses: tuple[str, ...] = ()
    """The fields of `Method` that it has no use for."""
    root: str = ""
    """The built-in method that it is built on. Empty if it has any of a user's code."""


def _learnt(config: Config, spec: Spec, network: Network) -> Rehearsal:
    tiled = Shelved if config.tiles.per_game else Tiled
    return (Adversarial if config.generator.kind == "gan" else tiled)(config, spec, network)


def _ewc(config: Config, spec: Spec, network: Network) -> EWC:
    return EWC(config, spec, network, config.ewc.strength)


def _online_ewc(config: Config, spec: Spec, network: Network) -> EWC:
    return EWC(config, spec, network, config.ewc.online_strength, config.ewc.decay)


SOURCES: dict[str | None, Callable[[Config, Spec, Network], Rehearsal]] = {
    memory.source: memory
    for memory in (RandomInputs, RealStates, LimitedStates, Adversarial, Tiled, Shelved)
}
_DISTILLING = "generator", "objective"
_BUILT_IN = {
    "none": Choices(),
    "noise": Choices(RandomInputs),
    "real": Choices(RealStates),
    "real-limited": Choices(LimitedStates),
    "ewc": Choices(regulariser=_ewc),
    "online-ewc": Choices(regulariser=_online_ewc),
    "repr": Choices(_learnt, defining={"generator.beta": 0}),
    "grim": Choices(_learnt),
    "grim-plus": Choices(
        _learnt,
        defining={"generator.kind": "tiles", "ltm.targets": "advantage", "ltm.equal_shares": True},
    ),
    "joint": Choices(learning=None, refuses=("generator", "regulariser")),
    "finetune": Choices(learning=Finetuning, refuses=_DISTILLING),
    "clear": Choices(learning=Finetuning, other_memory=StoredTransitions, refuses=_DISTILLING),
    "packnet": Choices(learning=Packing, other_memory=Masks, refuses=_DISTILLING),
    "progress-compress": Choices(
        regulariser=_online_ewc,
        defining={"ltm.loss": "kl", "ltm.targets": "advantage"},
        learning=Compression,
        refuses=("network",),
    ),
}
_RESERVED = {"none", "noise", "real", "repr", "grim"}
"""Any other built-in name gives way to a user's, so that a new method breaks no config."""


class MethodTable:
    """The methods that one run can name: ours, the config's variants, and the user's."""

    def __init__(
        self,
        config: Config,
        own: Mapping[str, Method],
        families: Sequence[Family] = (),
        pretrained: Mapping[str, Pretrained] | None = None,
        start: AgentFile | None = None,
    ) -> None:
        self._config, self._pretrained, self._start = config, pretrained or {}, start
        self._family = family_of(config.tasks[0], families)
        self._defined = {
            v.name: Method(base=v.base, settings=dict(v.changes)) for v in config.variants
        }
        for spelling, method in own.items():
            require_method(spelling, method)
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

    def recipe(self, name: str, checked: bool = True) -> Recipe:
        name, spec = method_key(name), self._family.spec
        chosen = self.choices(name)
        config = replace(self._config, methods=(name,))
        config = config.override({**chosen.defining, **chosen.changes})
        trained = Trained(config.teacher, spec, chosen.teacher_network, chosen.algorithm)
        if self._pretrained and trained != Trained(self._config.teacher, spec):
            raise InputError(f"{name} changes teacher settings, but this run's teachers are given")
        distiller = Distiller(config, spec, chosen.network, chosen.objective)
        makers = filter(None, [chosen.regulariser, chosen.rehearsal, chosen.other_memory])
        memories = tuple(make(config, spec, distiller.network) for make in makers)
        recipe = Recipe(
            config,
            self._family,
            trained,
            self._pretrained,
            distiller,
            memories,
            chosen.learning,
            self._start,
        )
        try:
            if checked:
                recipe.check()
        except InputError as error:
            if name not in self._defined or f" of {name} " in str(error):
                raise
            raise InputError(f"{name}: {error}") from error.__cause__
        return recipe

    def choices(self, name: str, seen: tuple[str, ...] = ()) -> Choices:
        name = method_key(name)
        if name in _BUILT_IN and (name not in self._defined or name in seen):
            return _BUILT_IN[name]._replace(root=name)
        if name in seen:
            raise InputError(f"method {name} is its own base")
        if name not in self._defined:
            advice = "A method of your own needs its code: --methods FILE.py:NAME."
            raise unknown("method", name, [*_BUILT_IN, *self._defined], advice)
        method = self._defined[name]
        base = self.choices(method.base, (*seen, name))
        changes = {**base.changes, **method_settings(f"method {name}", method.settings)}
        return _with_parts(base._replace(changes=changes), method, name)


def require_method(name: str, method: object) -> None:
    if not isinstance(method, Method):
        raise InputError(f"{name} is a {type(method).__name__}, not a grim_jax.Method")


def own_networks(methods: Mapping[str, Method]) -> list[OwnNetwork]:
    """Those of these methods' LTMs and teachers."""
    found = []
    for name, method in methods.items():
        require_method(name, method)
        chosen = _with_parts(Choices(), method, name)
        found += [network for network in (chosen.network, chosen.teacher_network) if network]
    return found


def _with_parts(chosen: Choices, method: Method, name: str) -> Choices:
    """Lift each of a user's objects into the part that it replaces."""
    own = [name for name in _PARTS if getattr(method, name) is not None]
    if useless := [part for part in own if part in chosen.refuses]:
        raise InputError(f"{name} is built on {method.base}, which takes no {useless[0]} of yours")
    chosen = chosen._replace(root="") if own else chosen
    if method.generator is not None:
        generator = OwnGenerator(method.generator, name)
        chosen = chosen._replace(rehearsal=partial(OwnRehearsal, generator=generator))
    if method.regulariser is not None:
        regulariser = OwnRegulariser(method.regulariser, name)
        chosen = chosen._replace(regulariser=partial(Regularised, regulariser=regulariser))
    if method.objective is not None:
        chosen = chosen._replace(objective=OwnObjective(method.objective, name))
    if method.network is not None:
        chosen = chosen._replace(network=OwnNetwork(method.network, name))
    network = method.teacher
    if network is not None and not hasattr(network, "apply"):
        chosen = chosen._replace(algorithm=OwnAlgorithm(method.teacher, name))
        network = getattr(method.teacher, "network", None)
    if network is not None:
        chosen = chosen._replace(teacher_network=OwnNetwork(network, name, teaches=True))
    return chosen
