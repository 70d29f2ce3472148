"""Each weight's Jacobian at one input, as two vectors where it is their outer product.

For a dense layer y = a W, the gradient is the outer product of a and delta = df/dy (Novak,
Sohl-Dickstein and Schoenholz, arXiv 2206.08720). We look for that product in the traced
*gradient* of f. Custom derivatives have been applied there, and a weight that is shared, scaled
or used in a loop ends in some other operation, so what we find is right by construction.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var

from grim_jax.networks.cpu_convolution import DENSE
from grim_jax.stage import PyTree

Atom = Var | Literal
_CALLS = "jit", "remat2", "closed_call"
_REARRANGEMENTS = (
    "broadcast_in_dim",
    "convert_element_type",
    "reduce_sum",
    "reshape",
    "squeeze",
    "transpose",
)
"""Where they keep an array's size, these leave the inner product of two gradients as it is."""


class Factors(NamedTuple):
    """Output i's gradient is the outer product of `a` and `delta[i]`, in some fixed order."""

    a: Array | None
    """A dense layer's input. For any other weight None, and `delta` is its whole Jacobian."""
    delta: Array


def factors(
    f: Callable[[list[Array], PyTree], Array], weights: list[Array], x: PyTree
) -> list[Factors]:
    """One for each of `weights`, for a batch `x` of one input. Call it under `jit`."""

    def outputs(weights: list[Array]) -> Array:
        return f(weights, x).ravel()

    out = jax.eval_shape(outputs, weights)
    basis = jnp.eye(out.size, dtype=out.dtype)
    gradient = _flat(jax.make_jaxpr(lambda v: jax.vjp(outputs, weights)[1](v))(basis[0]))
    pairs = _outer_products(gradient)
    dense = gradient.replace(outvars=[v for pair in pairs.values() for v in pair])

    def vectors(v: Array) -> tuple[list[Array], list[Array]]:
        values = jax.core.eval_jaxpr(dense, [], v)
        return values[::2], values[1::2]

    inputs, deltas = jax.vmap(vectors, out_axes=(None, 0))(basis)
    found = dict(zip(pairs, zip(inputs, deltas, strict=True), strict=True))
    # The compiler drops the Jacobians that are not used.
    whole = [(None, jacobian) for jacobian in jax.jacobian(outputs)(weights)]
    return [
        Factors(a if a is None else _widen(a).ravel(), _widen(delta).reshape(out.size, -1))
        for a, delta in (found.get(i, pair) for i, pair in enumerate(whole))
    ]


def _outer_products(gradient: Jaxpr) -> dict[int, tuple[Atom, Atom]]:
    """(a, delta) for each output that is their outer product, by its place among the outputs."""
    makers = {v: equation for equation in gradient.eqns for v in equation.outvars}
    backward = set(gradient.invars)

    def is_backward(v: Atom) -> bool:
        """Whether it depends on the output that is chosen, as delta does and `a` does not."""
        return isinstance(v, Var) and v in backward

    for equation in gradient.eqns:
        if any(map(is_backward, equation.invars)):
            backward.update(equation.outvars)

    def pair(v: Atom) -> tuple[Atom, Atom] | None:
        equation = makers.get(v) if isinstance(v, Var) else None
        if equation is None or not all(map(_is_real, equation.invars)):
            return None
        sizes = [_size(operand) for operand in equation.invars]
        if equation.primitive.name in _REARRANGEMENTS and sizes == [_size(v)]:
            return pair(equation.invars[0])
        # A product that sums over anything, such as positions in a sequence, is smaller.
        if not _is_product(equation) or sizes[0] * sizes[1] != _size(v):
            return None
        a, delta = sorted(equation.invars, key=is_backward)
        return (a, delta) if is_backward(delta) and not is_backward(a) else None

    return {i: found for i, v in enumerate(gradient.outvars) if (found := pair(v))}


def _is_product(equation: JaxprEqn) -> bool:
    if equation.primitive.name == "grim_jax_convolution":
        return equation.params["wanted"] == "k" and equation.params["geometry"] == DENSE
    return equation.primitive.name == "dot_general"


def _flat(closed: ClosedJaxpr) -> Jaxpr:
    """The same program, with its constants and the bodies of its calls written in place."""
    equations: list[JaxprEqn] = []

    def inline(body: ClosedJaxpr | Jaxpr, arguments: list[Atom]) -> list[Atom]:
        jaxpr, consts = (body.jaxpr, body.consts) if isinstance(body, ClosedJaxpr) else (body, [])
        names = dict(zip(jaxpr.invars, arguments, strict=True))
        names |= {v: Literal(c, v.aval) for v, c in zip(jaxpr.constvars, consts, strict=True)}

        def read(atoms: list[Atom]) -> list[Atom]:
            return [names[v] if isinstance(v, Var) else v for v in atoms]

        for equation in jaxpr.eqns:
            given, params = read(equation.invars), equation.params
            if equation.primitive.name in _CALLS:
                results = inline(params.get("jaxpr") or params["call_jaxpr"], given)
            else:  # New names, since two calls may share one body.
                fresh = [Var(v.aval) for v in equation.outvars]
                equations.append(equation.replace(invars=given, outvars=fresh))
                results = [*fresh]
            names.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    outputs = inline(closed, [*closed.jaxpr.invars])
    return closed.jaxpr.replace(constvars=[], eqns=equations, outvars=outputs)


def _size(v: Atom) -> int:
    return getattr(v.aval, "size", 0)


def _is_real(v: Atom) -> bool:
    return jax.dtypes.issubdtype(getattr(v.aval, "dtype", bool), jnp.floating)


def _widen(x: Array) -> Array:
    return jnp.asarray(x, jnp.promote_types(x.dtype, jnp.float32))
