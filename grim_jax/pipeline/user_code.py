"""Import a user's method, and hold their generator to the contract before anything trains."""

import hashlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util
from jax import Array

from grim_jax.config.schema import Config
from grim_jax.errors import InputError
from grim_jax.generators.base import Context
from grim_jax.policy import fresh_policy
from grim_jax.spec import Spec
from grim_jax.stage import Params

_FUNCTIONS = ("init", "step", "sample")


def import_method(reference: str) -> tuple[str, Any]:
    """The name and the object that `FILE.py:NAME` refers to."""
    file, _, name = reference.rpartition(":")
    if not name.isidentifier():
        raise InputError(f"{reference} must name a Method in the file, as FILE.py:NAME")
    path = Path(file).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"grim_jax_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"there is no Python file {file}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # As a script can, it may import the files beside it.
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"cannot import {file}: {_describe(error, {str(path)})}") from error
    if not hasattr(module, name):
        raise InputError(f"{file} defines no {name!r}")
    return name, getattr(module, name)


@dataclass(frozen=True, eq=False)
class UserGenerator:
    """A `Generator` that is hashable whatever the user's object is."""

    name: str
    code: Any

    def init(self, key: Array, context: Context) -> tuple[Params, Any]:
        return self.code.init(key, context)

    def step(
        self, params: Params, state: Any, key: Array, context: Context
    ) -> tuple[Params, Any, Mapping[str, Array]]:
        return self.code.step(params, state, key, context)

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        return self.code.sample(params, key, n, spec)

    def digest(self) -> str:
        """A hash of the files that define the generator, and of its attributes."""
        functions = [inspect.unwrap(getattr(self.code, name)) for name in _FUNCTIONS]
        parts = [_source(function) for function in functions]
        parts += [
            type(self.code).__qualname__,
            *(getattr(f, "__qualname__", "") for f in functions),
        ]
        parts.append(repr(getattr(self.code, "__dict__", self.code)))
        text = re.sub(r" at 0x[0-9a-f]+", "", "\n".join(parts))
        return hashlib.sha256(text.encode()).hexdigest()

    def check(self, config: Config) -> None:
        """Trace the three functions once, computing nothing."""
        for name in _FUNCTIONS:
            if not callable(getattr(self.code, name, None)):
                raise InputError(f"the generator of {self.name} has no `{name}` function")
        try:
            jax.eval_shape(lambda key: self._rehearse(key, config), jax.random.key(0))
        except Exception as error:
            codes = (getattr(getattr(self.code, name), "__code__", None) for name in _FUNCTIONS)
            cause = _describe(error, {code.co_filename for code in codes if code})
            raise InputError(f"the generator of {self.name} does not work: {cause}") from error

    def _rehearse(self, key: Array, config: Config) -> None:
        spec = config.spec
        context = Context(
            spec=spec,
            sample=lambda key, n: jnp.zeros((n, *spec.shape), spec.dtype),
            ltm=fresh_policy(config.ltm.network, spec, key),
            steps=config.generator.steps,
        )
        params, state = self.init(key, context)
        flat = traverse_util.flatten_dict(params) if isinstance(params, dict) else {(0,): None}
        if not all(
            isinstance(leaf, jax.Array) and all(isinstance(part, str) for part in path)
            for path, leaf in flat.items()
        ):
            raise InputError("`init` must return (params, state), with params a dict of arrays")
        *after, metrics = self.step(params, state, key, context)
        if jax.tree.map(jnp.shape, after) != jax.tree.map(jnp.shape, [params, state]):
            raise InputError("`step` must return params and state shaped as `init` made them")
        if not isinstance(metrics, Mapping) or any(map(jnp.shape, metrics.values())):
            raise InputError("`step` must return its metrics as a dict of scalars")
        states = self.sample(params, key, 3, spec)
        if (states.shape, states.dtype) != ((3, *spec.shape), spec.dtype):
            raise InputError(
                f"`sample` must return {spec.dtype} of shape {(3, *spec.shape)} for n=3, not "
                f"{states.dtype} of shape {states.shape}. spec.quantise rounds floats"
            )


def _source(function: Any) -> str:
    """The whole file, so that helpers and constants count. In a notebook, the cell."""
    try:
        return "".join(inspect.findsource(function)[0])
    except (OSError, TypeError):
        code = getattr(function, "__code__", None)
        return repr((code.co_code, code.co_consts) if code else function)


def _describe(error: Exception, files: set[str]) -> str:
    if isinstance(error, InputError):
        return str(error)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}{where}"
