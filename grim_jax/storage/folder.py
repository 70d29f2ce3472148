"""The run folder: what it holds, and whether a run may write to it."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from grim_jax import settings
from grim_jax.config.files import to_toml
from grim_jax.config.schema import Config, method_key
from grim_jax.engine.training import Progress
from grim_jax.errors import InputError, RunError, unknown
from grim_jax.pipeline.plan import Node
from grim_jax.policy import Policy
from grim_jax.storage.checkpoints import unfinished
from grim_jax.storage.store import Record, Store

FORMAT_VERSION = 1
_LIBRARIES = (
    "grim_jax",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "numpy",
    "pgx",
    "ale-py",
    "envpool",
)


class Finished(NamedTuple):
    """A stored stage, as one method and seed use it."""

    method: str
    seed: int
    kind: str
    task: str
    key: str
    record: Record


class Folder:
    """A run on disk. Its manifest lists each method's stages, so reading needs no user code."""

    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path, self.manifest = path, manifest
        self.store = Store(path / "stages")

    @classmethod
    def open(cls, path: Path) -> "Folder":
        if not path.is_dir():
            raise InputError(f"there is no folder {path}")
        try:
            manifest = json.loads((path / "manifest.json").read_text("utf-8-sig"))
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {manifest['format_version']}, and this release reads "
                    f"up to {FORMAT_VERSION}: upgrade grim_jax"
                )
            keys = [s["key"] for method in manifest["methods"].values() for s in method["stages"]]
            if "grim_jax" not in manifest["versions"] or not all(
                re.fullmatch(r"[a-z]+-[0-9a-f]+", key) for key in keys
            ):
                raise KeyError
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"{path} is not a grim_jax run folder: its manifest.json is missing, "
                "damaged or someone else's"
            ) from None
        return cls(path, manifest)

    @classmethod
    def claim(cls, path: Path) -> "Folder":
        """The run at `path`, or a blank one if nothing is there. Writes nothing."""
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and a run needs a folder")
        if (path / "manifest.json").exists():
            return cls.open(path)
        ours = re.compile(r"\.lock|\.manifest\.json\.\d+")
        others = sorted(p.name for p in path.glob("*") if not ours.fullmatch(p.name))
        if others:
            raise InputError(
                f"{path} holds other files, such as {others[0]}. Choose a new or empty folder"
            )
        return cls(path, {"methods": {}, "seeds": [], "tasks": []})

    @property
    def methods(self) -> dict[str, Any]:
        return self.manifest["methods"]

    @property
    def seeds(self) -> list[int]:
        return self.manifest["seeds"]

    @property
    def tasks(self) -> list[str]:
        return self.manifest["tasks"]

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

    def policy(self, stage: Finished) -> Policy:
        """The Q-network that a stage kept."""
        config = self.method_config(stage.method)
        learner = config.teacher if stage.kind in ("teacher", "twin") else config.ltm
        return Policy(self.store.weights(stage.key, stage.seed), learner.network, config.spec)

    def tests_from_scratch(self, config: Config) -> bool:
        """Whether plans have the from-scratch test: once asked for, it stays in the folder."""
        kinds = {stage["kind"] for entry in self.methods.values() for stage in entry["stages"]}
        return config.until == "scratch" or "scratch" in kinds

    def version_changes(self) -> list[str]:
        """A line for each library that has changed since some of the stored work was done."""
        now = self.manifest["versions"]
        return [
            f"Part of this run was made with {name} {version}, and part with {now.get(name)}. "
            "Versions can change scores."
            for name, versions in self.manifest.get("earlier_versions", {}).items()
            for version in versions
        ]

    def method_config(self, method: str) -> Config:
        return Config().override(self.methods[method]["settings"], tasks=self.tasks)

    def finished(self) -> Iterator[Finished]:
        for method, entry in self.methods.items():
            for seed in self.seeds:
                for stage in entry["stages"]:
                    if self.store.has(stage["key"], seed):
                        record = self.store.record(stage["key"], seed)
                        yield Finished(
                            method, seed, stage["kind"], stage["task"], stage["key"], record
                        )

    def unfinished(self) -> Iterator[Finished]:
        """Stages in progress, with what they had measured at their last checkpoint."""
        for method, entry in self.methods.items():
            for stage in entry["stages"]:
                for notes in unfinished(self.store.path(stage["key"])):
                    for row, seed in enumerate(notes["seeds"]):
                        record = Progress.from_notes(notes).record(row, 0)
                        yield Finished(
                            method, seed, stage["kind"], stage["task"], stage["key"], record
                        )

    def describe(self, config: Config, plans: Mapping[str, Sequence[Node]]) -> None:
        """Record what is about to run. Methods without a new plan keep their entry."""
        entries = self.methods | {name: _entry(nodes) for name, nodes in plans.items()}
        versions, earlier = _versions(), self.manifest.get("earlier_versions", {})
        for name, version in self.manifest.get("versions", {}).items():
            used = {*earlier.pop(name, []), version} - {versions.get(name), None}
            earlier |= {name: sorted(used)} if used else {}
        self.manifest = {
            "format_version": FORMAT_VERSION,
            "versions": versions,
            "earlier_versions": earlier,
            "devices": self.manifest.get("devices", []),
            "tasks": list(config.tasks),
            "seeds": list(config.seeds),
            "methods": {name: entries[name] for name in config.methods},
        }
        self.save_manifest()
        self.write("config.toml", to_toml(config))

    def note_devices(self, devices: Iterable[Any]) -> None:
        """List each kind of device as often as one stage has used it at once."""
        counts = Counter(self.manifest["devices"]) | Counter(d.device_kind for d in devices)
        self.manifest["devices"] = list(counts.elements())

    def save_manifest(self) -> None:
        for entry in self.methods.values():
            entry.setdefault("stored_bytes", 0)
        for stage in self.finished():
            if stage.kind in ("generator", "fisher"):
                entry = self.methods[stage.method]
                entry["stored_bytes"] = max(entry["stored_bytes"], stage.record.bytes)
        self.write("manifest.json", json.dumps(self.manifest, indent=1) + "\n")

    def write(self, name: str, content: str | bytes) -> None:
        replace_file(self.path / name, content)


def replace_file(path: Path, content: str | bytes) -> None:
    """Write in one move, so that neither a reader nor a full disk meets half a file."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise RunError(f"cannot write {path}: {error.strerror}") from error


def sections(config: Config) -> dict[str, Any]:
    """The settings that decide what a stage computes, as JSON holds them."""
    values = {name: value for name, value in settings.values(config).items() if "." in name}
    values = {name: value for name, value in values.items() if not name.startswith("slurm.")}
    return json.loads(json.dumps(values))


def _entry(nodes: Sequence[Node]) -> dict[str, Any]:
    source = next((node.source.identity["source"] for node in nodes if node.source), None)
    return {
        "source": source,
        "stores_states": source in ("real", "real-limited"),
        "settings": sections(nodes[0].config),
        "stages": [{"kind": node.kind, "task": node.task, "key": node.key} for node in nodes],
    }


def _versions() -> dict[str, str | None]:
    def version(name: str) -> str | None:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            return None

    return {name: version(name) for name in _LIBRARIES}
