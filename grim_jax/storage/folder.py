"""The run folder: what it holds, and whether a run may write to it."""

import csv
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from grim_jax import frozen, settings
from grim_jax.config.files import to_toml
from grim_jax.config.schema import Config, method_key
from grim_jax.errors import InputError, unknown
from grim_jax.files import replace_file
from grim_jax.networks.base import Network
from grim_jax.networks.own import OwnNetwork
from grim_jax.policy import Origin, Policy, fitted, stored_network
from grim_jax.spec import ATARI, Spec
from grim_jax.storage.checkpoints import unfinished
from grim_jax.storage.manifest import PYTHON, Manifest, MethodEntry, StageEntry
from grim_jax.storage.records import MEMORIES, TEACHERS, Kind, Reading, Record, Score, Turn, turns
from grim_jax.storage.store import Store

_LITTER = re.compile(
    r"\.lock|\.manifest\.json\.\d+|\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory"
    r"|\.ipynb_checkpoints|\.git(keep|ignore)"
)
"""What we, a file browser or a tool may leave in a folder that is empty to its user."""


class Finished(NamedTuple):
    """A stored stage, as one method and seed use it."""

    method: str
    seed: int
    kind: str
    task: str
    key: str
    record: Record


class Folder:
    """A run on disk."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.store = Store((first_order(path) or path) / "stages")

    @classmethod
    def open(cls, path: Path) -> "Folder":
        if not path.is_dir():
            raise InputError(f"there is no folder {path}")
        return cls(path, Manifest.read(path))

    @classmethod
    def claim(cls, path: Path) -> "Folder":
        """The run at `path`, or a blank one if nothing is there. Writes nothing."""
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and a run needs a folder")
        if (path / "manifest.json").exists():
            return cls.open(path)
        if others := other_files(path):
            raise InputError(
                f"{path} holds other files, such as {others[0]}. Choose a new or empty folder"
            )
        return cls(path, Manifest())

    @property
    def methods(self) -> dict[str, MethodEntry]:
        return self.manifest.methods

    @property
    def seeds(self) -> list[int]:
        return self.manifest.seeds

    @property
    def tasks(self) -> list[str]:
        return self.manifest.tasks

    @property
    def turns(self) -> dict[str, Turn]:
        """By name, in order."""
        return {turn.name: turn for turn in turns(self.tasks, self.manifest.cycles)}

    @property
    def spec(self) -> Spec:
        assert self.manifest.spec is not None
        return self.manifest.spec

    def spelling(self, method: str) -> str:
        """The name under which this run lists a method, if it has it."""
        return {method_key(name): name for name in self.methods}.get(method_key(method), method)

    def method(self, spelling: str) -> str:
        """`spelling`, for a method that must be there."""
        if (name := self.spelling(spelling)) not in self.methods:
            raise unknown("method", spelling, self.methods)
        return name

    def shared_config(self) -> Config:
        """A config with the games and the protocol that all methods share."""
        return self.method_config(next(iter(self.methods)))

    def method_config(self, method: str) -> Config:
        stored = self.methods[method].settings
        sequence = {"tasks": self.tasks, "cycles": self.manifest.cycles}
        config = Config().override({**frozen.DEFAULTS, **stored, **sequence})
        if self.spec == ATARI and "env.fire" not in stored:
            return config.override({"env.fire": config.env.emulators_fire})
        return config

    def network(self, method: str, key: str, own: Sequence[OwnNetwork] = ()) -> Network:
        """That of a stage's weights. A user's is picked from `own` by its hash, if they have it."""
        stage = next(stage for stage in self.methods[method].stages if stage.key == key)
        if isinstance(stage.network, dict):
            return stored_network(stage.network)
        teaches = stage.kind in TEACHERS
        if stage.network is None:
            config = self.method_config(method)
            return (config.teacher if teaches else config.ltm).network
        for network in own:
            if network.digest == stage.network:
                return network
        for network in own if self.methods[method].python != PYTHON else ():
            if (self.spelling(network.owner), network.teaches) == (method, teaches):
                warnings.warn(
                    f"{network.title} has another hash than in {self.path}. A new version of "
                    "Python can cause that, so only its weights' shapes are checked",
                    stacklevel=1,
                )
                return network
        cause = "and the code given is not that network" if own else "which needs its code"
        raise InputError(
            f"the {stage.kind} of {method} has a network of your own, {cause}. "
            "Pass its Method: --methods FILE.py:NAME, or code= in Python"
        )

    def policy(self, stage: Finished, own: Sequence[OwnNetwork] = ()) -> Policy:
        """The Q-network that a stage kept."""
        if not stage.record.bytes:
            raise InputError(
                f"{self.path} started from an agent file, which has the scores of the "
                f"{stage.kind} of {stage.task} but not its weights"
            )
        network, weights = (
            self.network(stage.method, stage.key, own),
            self.store.weights(stage.key, stage.seed),
        )
        policy = fitted(weights, network, self.spec, self.store.path(stage.key))
        alone = stage.kind in TEACHERS
        tasks = (stage.task,) if alone else self.turns[stage.task].seen
        rules = settings.values(self.method_config(stage.method).env)
        return jax.device_put(policy).with_origin(Origin(tasks, rules))

    def tests_from_scratch(self, config: Config) -> bool:
        """Whether plans have the from-scratch test: once asked for, it stays in the folder."""
        kinds = {stage.kind for _, stage in self._entries()}
        return config.until == "scratch" or Kind.SCRATCH in kinds

    def version_changes(self) -> list[str]:
        """A line for each library that has changed since some of the stored work was done."""
        now = self.manifest.versions
        return [
            f"Part of this run was made with {name} {version}, and part with {now.get(name)}. "
            "Versions can change scores."
            for name, versions in self.manifest.earlier_versions.items()
            for version in versions
        ]

    def finished(self) -> Iterator[Finished]:
        for method, entry in self.methods.items():
            for seed in self.seeds:
                for s in entry.stages:
                    if self.store.has(s.key, seed):
                        record = self.store.record(s.key, seed)
                        yield Finished(method, seed, s.kind, s.task, s.key, record)

    def unfinished(self) -> Iterator[Finished]:
        """Stages in progress, with what they had measured at their last checkpoint."""
        for method, s in self._entries():
            for saved in unfinished(self.store.path(s.key)):
                columns = (saved.progress[name] for name in ("kept_step", "scores", "training"))
                for seed, kept_step, scores, training in zip(saved.seeds, *columns, strict=True):
                    rows = [Score(*row) for row in scores], [Reading(*row) for row in training]
                    yield Finished(method, seed, s.kind, s.task, s.key, Record(0, kept_step, *rows))

    def lost(self) -> set[tuple[str, int, str, str]]:
        """The method, seed, kind and task of each stage that is in the tables and not the store."""
        listed = set()
        for path in filter(Path.exists, [self.path / "scores.csv", self.path / "stages.csv"]):
            with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
                listed |= {tuple(row[:4]) for row in csv.reader(file)}
        return {
            (method, seed, s.kind, s.task)
            for method, s in self._entries()
            for seed in self.seeds
            if (method, str(seed), s.kind, s.task) in listed and not self.store.has(s.key, seed)
        }

    def require_whole(self, restored: Iterable[tuple[str, int, str, str]] = ()) -> None:
        """Refuse to go on if new tables would lack results that the folder's tables have."""
        if lost := self.lost().difference(restored):
            method, seed, kind, task = min(lost)
            raise InputError(
                f"the tables in {self.path} have {len(lost)} results whose stages are gone, such "
                f"as {kind} {task} of {method}, seed {seed}. They would be lost. Restore stages/, "
                "train them again, or drop them with: grim-jax report --force"
            )

    def describe(self, config: Config, spec: Spec, entries: Mapping[str, MethodEntry]) -> None:
        """Record what is about to run. Methods without a new entry keep their old one."""
        m, entries = self.manifest, {**self.methods, **entries}
        m.note_versions()
        m.tasks, m.seeds, m.spec = list(config.tasks), list(config.seeds), spec
        m.cycles = config.cycles
        m.methods = {name: entries[name] for name in config.methods}
        self.save_manifest()
        self.write("config.toml", to_toml(config))

    def note_devices(self, devices: Iterable[jax.Device]) -> None:
        """List each kind of device as often as one stage has used it at once."""
        used = Counter[str](device.device_kind for device in devices)
        counts = Counter(self.manifest.devices) | used
        self.manifest.devices = list(counts.elements())

    def save_manifest(self) -> None:
        sizes: Counter[tuple[str, str]] = Counter()
        for s in self.finished():
            sizes |= Counter({(s.method, s.kind): s.record.carried or s.record.bytes})
        for method, entry in self.methods.items():
            entry.stored_bytes = sum(sizes[method, kind] for kind in MEMORIES)
        self.write("manifest.json", self.manifest.text())

    def write(self, name: str, content: str | bytes) -> None:
        replace_file(self.path / name, content)

    def _entries(self) -> list[tuple[str, StageEntry]]:
        return [(name, stage) for name, entry in self.methods.items() for stage in entry.stages]


def first_order(path: Path) -> Path | None:
    """The run whose `orders` folder holds this one, and whose stages it shares."""
    orders = path.resolve().parent
    inside = orders.name == "orders" and (orders.parent / "manifest.json").exists()
    return orders.parent if inside and path.resolve().name.isdecimal() else None


def other_files(path: Path) -> list[str]:
    return sorted(p.name for p in path.glob("*") if not _LITTER.fullmatch(p.name))


def sections(config: Config) -> dict[str, object]:
    """The settings that decide what a stage computes, as JSON holds them."""
    values = {name: value for name, value in settings.values(config).items() if "." in name}
    values = {name: value for name, value in values.items() if not name.startswith("slurm.")}
    return json.loads(json.dumps(values))
