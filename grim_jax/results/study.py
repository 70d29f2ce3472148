"""One run, or several side by side, as a report sees them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from grim_jax import settings
from grim_jax.errors import InputError
from grim_jax.execution.sweep import as_point
from grim_jax.spec import Spec
from grim_jax.storage.folder import Finished, Folder
from grim_jax.storage.manifest import MethodEntry
from grim_jax.storage.records import Kind

Points = dict[str, tuple[str, dict[str, settings.Value]]]
"""By method: the method that it varies, and its swept settings."""


@dataclass(frozen=True)
class Study:
    """Stages under the names that the report shows."""

    folders: Sequence[Folder]
    methods: dict[str, MethodEntry]
    """Each method's entry in its manifest."""
    finished: list[Finished]
    unfinished: list[Finished]
    """Stages in progress, as their last checkpoint has them."""

    @property
    def tasks(self) -> list[str]:
        return self.folders[0].tasks

    @property
    def turns(self) -> list[str]:
        """Each game once for each cycle, under the name that its stages have."""
        return list(self.folders[0].turns)

    @property
    def spec(self) -> Spec:
        return self.folders[0].spec

    @property
    def sweeps(self) -> list[Points]:
        """The points of each sweep, which their names tell from other variants."""
        found: dict[tuple[str, ...], Points] = {}
        for folder in self.folders:
            for name in (name for name in folder.methods if name in self.methods and "-" in name):
                base, swept = as_point(name, settings.values(folder.method_config(name)))
                if swept:
                    found.setdefault(tuple(swept), {})[name] = base, swept
        return list(found.values())

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(seed for folder in self.folders for seed in folder.seeds))


def study(folders: Sequence[Folder]) -> Study:
    """Where runs define a method alike, their seeds are pooled. Otherwise its run names it."""
    if not folders:
        raise InputError("a report needs a run")
    for folder in folders:
        if folder.turns != folders[0].turns:
            raise InputError(
                f"{folders[0].path} and {folder.path} have different games, orders or cycles: "
                "report them one at a time"
            )
    definitions = {
        (name, tuple(stage.key for stage in entry.stages if stage.kind != Kind.SCRATCH))
        for folder in folders
        for name, entry in folder.methods.items()
    }
    rivals = Counter(name for name, _ in definitions)
    titles = [folder.path.resolve().name for folder in folders]
    methods: dict[str, MethodEntry] = {}
    finished: dict[tuple[str, int, str], Finished] = {}
    unfinished: dict[tuple[str, int, str], Finished] = {}
    for i, (folder, title) in enumerate(zip(folders, titles, strict=True)):
        # The method comes first, so that no folder's name can start a spreadsheet's formula.
        title = title if titles.count(title) == 1 else f"{title} {i + 1}"
        label = {
            name: name if rivals[name] == 1 else f"{name} ({title})" for name in folder.methods
        }
        methods |= {label[name]: entry for name, entry in folder.methods.items()}
        for into, stages in (finished, folder.finished()), (unfinished, folder.unfinished()):
            for s in stages:
                into.setdefault(
                    (label[s.method], s.seed, s.key), s._replace(method=label[s.method])
                )
    waiting = [stage for place, stage in unfinished.items() if place not in finished]
    return Study(folders, methods, list(finished.values()), waiting)
