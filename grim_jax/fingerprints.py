"""A hash of what a user's object would compute: its code, and every value that the code reaches.

It follows attributes, closures, defaults and the globals that a function names. Comments, layout
and the rest of the file do not count, and a library's own code counts by name alone.
"""

import ast
import dataclasses
import dis
import functools
import hashlib
import importlib
import inspect
import itertools
import re
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Protocol, runtime_checkable

import jax
import numpy as np

_LIBRARIES = {"chex", "flax", "grim_jax", "gymnasium", "jax", "jaxlib", "numpy", "optax", "pgx"}
_OUTPUTS = {"_io", "logging", "matplotlib", "rich", "tensorboardX", "threading", "tqdm", "wandb"}
"""Their objects change as a process runs, and change no result."""
_MOVED = {"_tuplegetter": "_collections"}
"""Where Python 3.11 had these classes. Stored keys depend on it."""
_RENAMED = {"__annotate_func__": "__annotations__"}
_ADDED = {"__classdictcell__", "__firstlineno__", "__static_attributes__"}
"""What later Pythons changed in the body of a class."""
_DERIVATIVES = "jvp", "fwd", "bwd", "nondiff_argnums"
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, np.dtype)


@runtime_checkable
class Identified(Protocol):
    """A part of ours, which says what its results depend on. Its code may change under that."""

    def stage_identity(self) -> object: ...


def fingerprint(code: object) -> str:
    return _Reader(code).read(code)


def is_library(module: str, file: str | None) -> bool:
    package = module.partition(".")[0]
    known = package in _LIBRARIES or package in sys.stdlib_module_names
    return package != "__main__" and (known or (file or "").startswith(_INSTALLED))


class _Reader:
    def __init__(self, root: object) -> None:
        # The package that the object comes from is the user's, even once it is installed.
        self._package = _package(root if isinstance(root, FunctionType) else type(root))
        self._known: dict[int, tuple[object, str]] = {}

    def read(self, value: object) -> str:
        if isinstance(value, _PLAIN):
            return _hash(repr(value))
        if id(value) not in self._known:  # Holding each object keeps its id its own.
            self._known[id(value)] = value, "a cycle"
            self._known[id(value)] = value, _hash(str([*map(self.read, self._parts(value))]))
        return self._known[id(value)][1]

    def _parts(self, value: object) -> list[object]:
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            return _array(value)
        if isinstance(value, ModuleType):
            return [value.__name__] if _is_installed(value) else _public(vars(value))
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if self._is_library(type(value)) and isinstance(value, Identified):
            return [value.stage_identity()]
        if isinstance(value, Mapping):
            return [type(value), *value.items(), *_attributes(value).items()]
        if isinstance(value, set | frozenset):
            return [*sorted(map(self.read, value))]
        if isinstance(value, list | tuple):
            return [type(value), *value]
        if self._is_library(type(value)) and hasattr(value, "__wrapped__"):  # Such as `jax.jit`.
            return [value.__wrapped__, *(getattr(value, rule, None) for rule in _DERIVATIVES)]
        return [type(value), None if _package(type(value)) in _OUTPUTS else _state(value)]

    def _is_library(self, thing: object) -> bool:
        module = getattr(thing, "__module__", None) or ""
        if _package(thing) == self._package:
            return is_library(module, None)
        return is_library(module, getattr(sys.modules.get(module), "__file__", None))

    def _class(self, kind: type) -> list[object]:
        if self._is_library(kind):
            return [_MOVED.get(kind.__qualname__, _package(kind)), kind.__qualname__]
        members = [(name, m) for name, m in sorted(vars(kind).items()) if _is_written(name, m)]
        return [kind.__qualname__, kind.__bases__, *members]

    def _function(self, function: FunctionType) -> list[object]:
        code, scope = function.__code__, function.__globals__
        captured: list[object] = [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell of a name that was never bound is empty.
                captured.append(cell.cell_contents)
        home = scope.get("__name__", "")  # A wrapper copies `__module__`, but not this.
        if home.startswith("flax.") and hasattr(function, "__wrapped__"):
            return [function.__wrapped__]  # Flax wraps each method of a module.
        if self._is_library(function) or is_library(home, None):
            # What a factory makes, such as an optimiser or a `vmap`, has settings.
            made = "<locals>" in code.co_qualname
            return [_package(function), code.co_qualname, captured if made else None]
        steps = list(_instructions(code))
        loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        reached = [(name, scope[name]) for name in sorted(loaded) if name in scope]
        for name in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
            with suppress(ImportError, ValueError):
                reached.append((name, importlib.import_module(name)))
        named = {step.argval for step in steps if step.opcode in dis.hasname} - _ADDED
        names = sorted({_RENAMED.get(name, name) for name in named})
        for _, module in reached:  # The loop also visits what it appends.
            if isinstance(module, ModuleType) and not _is_installed(module):
                inside = [(name, vars(module)[name]) for name in names if name in vars(module)]
                reached += [pair for pair in inside if all(pair[1] is not v for _, v in reached)]
        # The source is read from disk, and may be newer than the code that runs. These are not.
        numbers = {repr(n) for constant in _constants(steps) for n in _numbers(constant)}
        values = [(k, v.__name__ if isinstance(v, ModuleType) else v) for k, v in reached]
        return [_text(code), numbers, names, captured, *(v for v in values if v[0][:2] != "__")]


def _is_installed(module: ModuleType) -> bool:
    return is_library(module.__name__, getattr(module, "__file__", None))


def _public(names: Mapping[str, object]) -> list[object]:
    return [(name, names[name]) for name in sorted(names) if name[:2] != "__"]


def _constants(steps: list[dis.Instruction]) -> Iterator[object]:
    """Not those that Python adds: a class's line number, and the results of an inlined `any`."""
    inlined = {step.positions for step in steps if step.opname == "LOAD_COMMON_CONSTANT"}
    for step, then in itertools.pairwise(steps):
        added = step.positions in inlined or then.argrepr == "__firstlineno__"
        if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and not added:
            yield step.argval


def _numbers(constant: object) -> list[object]:
    """Python 3.14 makes one constant of an index such as `[:, 1:3]`. Keys count its numbers."""
    if isinstance(constant, slice):
        constant = [constant.start, constant.stop, constant.step]
    elif not (isinstance(constant, tuple) and any(isinstance(c, slice) for c in constant)):
        return [constant] if isinstance(constant, int | float) else []
    return [number for part in constant for number in _numbers(part)]


def _attributes(value: object) -> dict[str, object]:
    """Without those that only remember a result."""
    return {
        name: member
        for name, member in getattr(value, "__dict__", {}).items()
        if not isinstance(getattr(type(value), name, None), functools.cached_property)
    }


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _package(thing: object) -> str:
    return (getattr(thing, "__module__", None) or "").partition(".")[0]


def _array(array: jax.Array | np.ndarray | np.generic) -> list[object]:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(jax.numpy.asarray(array))
    array = np.asarray(array)
    content = array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).digest()
    return [str(array.dtype), array.shape, content]


def _is_written(name: str, member: object) -> bool:
    """Whether a class's author wrote this member, and not Python, `dataclass` or Flax."""
    code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
    if code is not None and name not in ("__annotate_func__", "__replace__"):
        return code.co_filename != "<string>" or name[:2] != "__" or name == "__call__"
    return name[:2] != "__" and not name.startswith(("_abc_", "_parent_ref", "_state"))


def _state(value: object) -> object:
    """An object's attributes, or what pickle would keep of one that hides them."""
    if isinstance(value, property | staticmethod | classmethod | functools.cached_property):
        return [getattr(value, name, None) for name in ("fget", "func", "__func__")]
    if dataclasses.is_dataclass(value) and _package(type(value).__mro__[-2]) == "flax":
        fields = [field.name for field in dataclasses.fields(value) if field.name != "parent"]
        return {name: getattr(value, name) for name in fields}
    module = sys.modules.get(type(value).__module__)
    if not (module and _is_installed(module)):
        slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
        return _attributes(value), [getattr(value, name, None) for name in slots]
    try:
        if isinstance(reduced := value.__reduce_ex__(2), str):
            return reduced
        return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]
    except TypeError:
        return _attributes(value) or re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    written = code.co_name != "__annotate__"  # Python's own, of which only the names are a user's.
    yield from (s for s in dis.get_instructions(code) if written or s.opcode in dis.hasname)
    for inner in code.co_consts:
        yield from _instructions(inner) if isinstance(inner, CodeType) else ()


def _text(code: CodeType) -> object:
    """The source without comments or layout. Bytecode, which varies with Python, comes second."""
    try:
        source = inspect.getsource(code)
        if code.co_name == "<lambda>":  # Its source is whole lines, which may hold others.
            return source.strip(), min(at[2] for at in code.co_positions() if at[2])
        return ast.unparse(ast.parse(textwrap.dedent(source)))
    except (OSError, SyntaxError, ValueError):
        constants = [_text(c) if isinstance(c, CodeType) else c for c in code.co_consts]
        return code.co_code, code.co_names, constants
