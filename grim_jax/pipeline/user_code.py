"""Import a user's methods and families, from the files that a command names."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from grim_jax.envs.base import Family
from grim_jax.envs.families import by_name
from grim_jax.errors import InputError
from grim_jax.own import describe
from grim_jax.pipeline.methods import Method


class Code(NamedTuple):
    """A user's own parts. Only a command or a caller brings them: no stored file does."""

    methods: Mapping[str, Method] = {}
    families: Sequence[Family] = ()


class References(NamedTuple):
    """Each as FILE.py:NAME."""

    methods: Sequence[str] = ()
    families: Sequence[str] = ()

    def absolute(self) -> "References":
        return References(*([str(Path(r).expanduser().absolute()) for r in each] for each in self))

    def load(self) -> Code:
        modules: dict[Path, ModuleType] = {}
        methods = {name_in(r): _import(r, "a Method", modules) for r in self.methods}
        families = [_import(r, "a family", modules) for r in self.families]
        return Code(methods, list(by_name(families).values()))


def is_reference(word: str) -> bool:
    return ":" in word or word.endswith(".py")


def name_in(reference: str) -> str:
    return reference.rpartition(":")[2]


def _import(reference: str, what: str, modules: dict[Path, ModuleType]) -> Any:
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"{reference} must name {what} in the file, as FILE.py:NAME")
    path = Path(file).expanduser().resolve()
    if not path.is_file() or path.suffix != ".py":
        raise InputError(f"there is no Python file {file}")
    if path not in modules:
        modules[path] = module = ModuleType(f"grim_jax_user_{path.stem}")
        module.__file__, sys.modules[module.__name__] = str(path), module
        sys.path.append(str(path.parent))  # As a script can, it may import the files beside it.
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except InputError as error:
            raise InputError(f"{file}: {error}") from error
        except Exception as error:
            raise InputError(f"cannot import {file}: {describe(error)}") from error
    if not hasattr(modules[path], name):
        raise InputError(f"{file} defines no {name!r}")
    return getattr(modules[path], name)
