"""The base of every wrapper around a user's code. It names their mistakes, with their own line."""

import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import traverse_util

from grim_jax.errors import InputError
from grim_jax.fingerprints import fingerprint, is_library
from grim_jax.stage import PyTree


class Own:
    """A user's part. Equal code and values make equal parts, which share stages and programs."""

    noun: ClassVar[str]
    functions: ClassVar[tuple[str, ...]]

    def __init__(self, code: object, owner: str = "") -> None:
        self.code, self.title = code, f"the {self.noun}" + f" of {owner}" * bool(owner)
        for name in self.functions:
            if not callable(getattr(code, name, None)):
                raise InputError(f"{self.title} has no `{name}` function{place(type(code))}")
        if isinstance(code, type) and self._needs_self(code):
            raise InputError(f"{self.title} is a class: pass {code.__name__}(){place(code)}")
        self.digest = fingerprint(code)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other)["digest"] == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def call(self, name: str, *arguments: object, returns: tuple[str, ...] = ()) -> Any:
        """The user's function. `returns` names the parts of its result, if it has several."""
        with blamed(self.title, getattr(self.code, name)):
            result = getattr(self.code, name)(*arguments)
        whole = not returns or (isinstance(result, tuple | list) and len(result) == len(returns))
        self.require(whole, name, f"must return ({', '.join(returns)})")
        return result

    def require(self, holds: bool, name: str, rule: str) -> None:
        if not holds:
            where = place(getattr(self.code, name))
            raise InputError(f"{self.title} does not work: `{name}` {rule}{where}")

    def require_array(self, name: str, found: object, shape: tuple[int, ...], dtype: str) -> None:
        wanted = f"{dtype} of shape {shape}" if shape else f"a {dtype} scalar"
        holds = shapes(found) == jax.ShapeDtypeStruct(shape, dtype)
        self.require(holds, name, f"must return {wanted}, not {sketch(found)}")

    def require_weights(self, name: str, params: object) -> None:
        flat = traverse_util.flatten_dict(params) if isinstance(params, dict) else {(0,): None}
        holds = all(
            isinstance(leaf, jax.Array) and all(isinstance(part, str) for part in path)
            for path, leaf in flat.items()
        )
        self.require(holds, name, "must give its params as a dict of arrays, which may be nested")

    def require_step(self, before: PyTree, after: PyTree, metrics: object) -> None:
        """Of a `step` that returns new params and state, and scalars to log."""
        rule = "must return params and state shaped as `init` made them, with the same dtypes"
        self.require(_fits(before, after), "step", rule)
        scalars = isinstance(metrics, Mapping) and not any(map(jnp.shape, metrics.values()))
        self.require(scalars, "step", "must return its metrics as a dict of scalars")

    def _needs_self(self, kind: type) -> bool:
        return any("self" in inspect.signature(getattr(kind, f)).parameters for f in self.functions)


@contextmanager
def blamed(title: str, function: object = None) -> Iterator[None]:
    """Turn whatever a user's code raises inside into one line."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) and "does not work" in str(error):
            raise
        raise InputError(f"{title} does not work: {describe(error, function)}") from error


def describe(error: BaseException, function: object = None) -> str:
    """The error, with the user's last line that led to it, or else where `function` is."""
    where = place(function)
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if not is_library(frame.f_globals.get("__name__", ""), file):
            where = f" ({Path(file).name}, line {line})"
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}{where}"


def place(thing: object) -> str:
    """Where a user's function or class is defined, in brackets. Empty for anything else."""
    if isinstance(thing, type):
        members = (place(member) for member in vars(thing).values() if inspect.isroutine(member))
        return next(filter(None, members), "")
    code = getattr(inspect.unwrap(thing), "__code__", None) if callable(thing) else None
    module = sys.modules.get(getattr(thing, "__module__", ""))
    if code is None or code.co_filename == "<string>":
        return ""
    if module and is_library(module.__name__, None):
        return ""
    return f" ({Path(code.co_filename).name}, line {code.co_firstlineno})"


def shapes(tree: PyTree) -> PyTree:
    """The tree with each array's shape and dtype in its place. None if it holds other things."""
    try:
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(jnp.shape(x), jnp.asarray(x).dtype), tree
        )
    except (TypeError, ValueError):
        return None


def sketch(value: object) -> str:
    found = shapes(value)
    if isinstance(found, jax.ShapeDtypeStruct):
        return f"{found.dtype} of shape {found.shape}"
    return f"a {type(value).__name__}"


def _fits(before: PyTree, after: PyTree) -> bool:
    return shapes(before) is not None and shapes(before) == shapes(after)
