"""`manifest.json`: each method's settings and stages, so that reading a run needs no code."""

import json
import re
import sys
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path

from grim_jax.errors import InputError
from grim_jax.spec import SPECS, Spec
from grim_jax.storage.records import Kind

FORMAT_VERSION = 2
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_LIBRARIES = "grim_jax jax jaxlib flax optax orbax-checkpoint numpy pgx ale-py envpool"


@dataclass(frozen=True)
class StageEntry:
    kind: str
    task: str
    key: str
    network: dict[str, object] | str | None = field(default=None, compare=False)
    """The settings of its policy's network, or the hash of a user's. Format 1 has neither."""

    @property
    def is_own(self) -> bool:
        return isinstance(self.network, str)


@dataclass
class MethodEntry:
    source: str | None
    """Where its pseudo-states come from."""
    stores_states: bool
    settings: dict[str, object]
    stages: list[StageEntry]
    stored_bytes: int = 0
    needs_label: bool = False
    """Whether it must be told which game it is playing."""
    game_steps: int = 0
    """All that its training takes, for one seed. Format 1 did not count them."""
    borrows: bool = False
    """Whether it also builds on given teachers or an agent file, whose steps are not counted."""
    python: str | None = None
    """The version that hashed its user's code, if the release that ran it kept that."""

    @property
    def teachers(self) -> list[StageEntry]:
        return [stage for stage in self.stages if stage.kind == Kind.TEACHER]


@dataclass
class Manifest:
    versions: dict[str, str | None] = field(default_factory=dict)
    earlier_versions: dict[str, list[str]] = field(default_factory=dict)
    devices: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    spec: Spec | None = None
    methods: dict[str, MethodEntry] = field(default_factory=dict)
    cycles: int = 1
    adopted: dict[str, list[str]] = field(default_factory=dict)
    """For the first stage of a user's generator, by today's key: format 1's key and code hash."""

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            table = json.loads((folder / "manifest.json").read_text("utf-8-sig"))
            if (version := table.pop("format_version")) > FORMAT_VERSION:
                raise InputError(
                    f"{folder} has format {version}, and this release reads "
                    f"up to {FORMAT_VERSION}: upgrade grim_jax"
                )
            for name, entry in table["methods"].items():
                stages = [StageEntry(**stage) for stage in entry.pop("stages")]
                table["methods"][name] = MethodEntry(**entry, stages=stages)
                if not all(re.fullmatch(r"[a-z]+-[0-9a-f]+", stage.key) for stage in stages):
                    raise KeyError
            family = table["tasks"][0].partition("/")[0]
            table["spec"] = Spec(**table["spec"]) if "spec" in table else SPECS[family]
            if "grim_jax" not in table["versions"]:
                raise KeyError
            return cls(**table)
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"{folder} is not a grim_jax run folder: its manifest.json is missing, "
                "damaged or someone else's"
            ) from None

    def text(self) -> str:
        table = asdict(self)
        for stage in (stage for entry in table["methods"].values() for stage in entry["stages"]):
            if stage["network"] is None:
                del stage["network"]
        return json.dumps({"format_version": FORMAT_VERSION, **table}, indent=1) + "\n"

    def note_versions(self) -> None:
        """Take the installed libraries' versions, and remember any others that were used."""
        now = {name: _version(name) for name in _LIBRARIES.split()}
        for name, version in self.versions.items():
            used = {*self.earlier_versions.pop(name, []), version} - {now.get(name)}
            if others := sorted(filter(None, used)):
                self.earlier_versions[name] = others
        self.versions = now


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
