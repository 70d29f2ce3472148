"""Take a user's function as it is now. `jax.jit` would keep what it first closed over."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params
from jax.tree_util import Partial

from grim_jax.errors import InputError
from grim_jax.stage import Params, PyTree

_IN_JAX = re.compile(r"/jax/_src/(nn/|lax/other|custom_derivatives)")


def real_weights(params: Params) -> tuple[list[Array], Callable[[list[Array]], Params]]:
    """The leaves to differentiate by, and a function that puts others in their places."""
    leaves, structure = jax.tree.flatten(params)
    if any(_is(leaf, jnp.complexfloating) for leaf in leaves):
        raise InputError("the weights must be real: split complex ones into two real arrays")
    places = [i for i, leaf in enumerate(leaves) if _is(leaf, jnp.floating)]
    if not places:
        raise InputError("params holds no floating weights")

    def with_weights(weights: list[Array]) -> Params:
        replaced = dict(zip(places, weights, strict=True))
        return jax.tree.unflatten(structure, [replaced.get(i, x) for i, x in enumerate(leaves)])

    return [leaves[i] for i in places], with_weights


def in_place_of_weights(params: Params, values: list[Array]) -> PyTree:
    """`params` with a value for each of its `real_weights`, and None for its other leaves."""
    rest = iter(values)
    return jax.tree.map(lambda leaf: next(rest) if _is(leaf, jnp.floating) else None, params)


def trace(function: Callable[..., Array], *arguments: PyTree) -> Partial:
    """`function` for arguments of these shapes, as a pytree of the arrays that it closes over.

    Two that compute alike are equal, so a second call compiles nothing.
    """
    closed = jax.make_jaxpr(function)(*arguments)
    return Partial(
        _Program(closed.jaxpr, str(closed.jaxpr), _constants(closed.jaxpr)), closed.consts
    )


@dataclass(frozen=True)
class _Program:
    jaxpr: Jaxpr = field(compare=False)
    text: str
    constants: tuple[object, ...]

    def __call__(self, closed_over: list[Array], *arguments: PyTree) -> Array:
        return jax.core.eval_jaxpr(self.jaxpr, closed_over, *jax.tree.leaves(arguments))[0]


def _constants(jaxpr: Jaxpr) -> tuple[object, ...]:
    """What a program's text leaves out or rounds: inner arrays, and functions in Python."""
    found: list[object] = []
    for equation in jaxpr.eqns:
        values = [v.val for v in equation.invars if isinstance(v, Literal)]
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                values += inner.consts if isinstance(inner, ClosedJaxpr) else []
        found += [_bits(value) for value in values]
        if _hides_python(equation):
            found.append(object())  # Equal to nothing, so it is compiled again.
        found += map(_constants, jaxprs_in_params(equation.params))
    return tuple(found)


def _hides_python(equation: JaxprEqn) -> bool:
    """A derivative of JAX's own, such as ReLU's, is fixed. A user's may close over anything."""
    name = equation.primitive.name
    rule = getattr(equation.params.get("jvp_jaxpr_fun"), "debug_info", None)
    sources = [inner.debug_info for inner in jaxprs_in_params(equation.params)]
    built_in = rule and all(_IN_JAX.search(info.func_src_info or "") for info in [rule, *sources])
    return name.endswith("callback") or (name.startswith("custom_") and not built_in)


def _bits(value: PyTree) -> object:
    if isinstance(value, jax.core.Tracer) or _is(value, jax.dtypes.prng_key):
        return object()
    return np.asarray(value).tobytes()


def _is(leaf: object, kind: type) -> bool:
    dtype = (
        np.dtype(type(leaf)) if isinstance(leaf, float | complex) else getattr(leaf, "dtype", None)
    )
    return dtype is not None and jax.dtypes.issubdtype(dtype, kind)
