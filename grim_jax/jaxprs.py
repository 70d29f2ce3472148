"""Rewrite traced programs."""

import math
from collections.abc import Callable, Container, Sequence

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var

from grim_jax.stage import PyTree

Atom = Var | Literal
SMALL = 2**14
"""The most numbers in an array that is computed ahead."""


def flat(closed: ClosedJaxpr, calls: Container[str] = ("jit",)) -> Jaxpr:
    """The same program, with its constants and the bodies of those calls written in place."""
    equations: list[JaxprEqn] = []

    def inline(body: ClosedJaxpr | Jaxpr, arguments: list[Atom]) -> list[Atom]:
        jaxpr, consts = (body.jaxpr, body.consts) if isinstance(body, ClosedJaxpr) else (body, [])
        names = dict(zip(jaxpr.invars, arguments, strict=True))
        names |= {v: Literal(c, v.aval) for v, c in zip(jaxpr.constvars, consts, strict=True)}

        def read(atoms: list[Atom]) -> list[Atom]:
            return [names[v] if isinstance(v, Var) else v for v in atoms]

        for equation in jaxpr.eqns:
            given, params = read(equation.invars), equation.params
            if equation.primitive.name in calls:
                results = inline(params.get("jaxpr") or params["call_jaxpr"], given)
            else:  # New names, since two calls may share one body.
                fresh = [Var(v.aval) for v in equation.outvars]
                equations.append(equation.replace(invars=given, outvars=fresh))
                results = [*fresh]
            names.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    outputs = inline(closed, [*closed.jaxpr.invars])
    return closed.jaxpr.replace(constvars=[], eqns=equations, outvars=outputs)


def split_step(
    step: Callable[[PyTree, PyTree], PyTree], carry: PyTree, x: PyTree
) -> tuple[Callable[[PyTree], PyTree], Callable[[PyTree, PyTree], PyTree]]:
    """`early` and `late`, such that `late(carry, early(x))` is `step(carry, x)`.

    `early` does the small work that needs no carry, such as drawing random numbers. On CPU that
    is hundreds of tiny kernels a step, and under `vmap` it costs little more for many steps.
    """
    closed, shapes = jax.make_jaxpr(step, return_shape=True)(carry, x)
    whole, n = flat(closed), len(jax.tree.leaves(carry))
    late, ready, equations = set(whole.invars[:n]), dict.fromkeys(whole.invars[n:]), []
    for equation in whole.eqns:
        given = _variables(equation.invars)
        large = any(math.prod(getattr(v.aval, "shape", ())) > SMALL for v in equation.outvars)
        if equation.effects or large or late.intersection(given):
            late.update(equation.outvars)
        elif any(v in ready for v in given):
            ready |= dict.fromkeys(equation.outvars)
            continue
        equations.append(equation)
    used = {v for each in equations for v in _variables(each.invars)} | {*_variables(whole.outvars)}
    passed = [v for v in ready if v in used]
    rest = [each for each in whole.eqns if not late.intersection(each.outvars) and not each.effects]
    first = _part(whole, whole.invars[n:], rest, passed)
    second = _part(whole, [*whole.invars[:n], *passed], equations, whole.outvars)
    return (
        lambda x: first(*jax.tree.leaves(x)),
        lambda carry, early: jax.tree.unflatten(
            jax.tree.structure(shapes), second(*jax.tree.leaves(carry), *early)
        ),
    )


def _part(
    whole: Jaxpr, inputs: Sequence[Var], equations: Sequence[JaxprEqn], outputs: Sequence[Atom]
) -> Callable[..., list[PyTree]]:
    """A function of those inputs, with only the equations that its outputs need."""
    needed, kept = set(_variables(outputs)), []
    for equation in reversed(equations):
        if equation.effects or needed.intersection(equation.outvars):
            needed.update(_variables(equation.invars))
            kept.append(equation)
    jaxpr = whole.replace(invars=[*inputs], eqns=kept[::-1], outvars=[*outputs])
    return lambda *arguments: jax.core.eval_jaxpr(jaxpr, [], *arguments)


def _variables(atoms: Sequence[Atom]) -> list[Var]:
    return [v for v in atoms if isinstance(v, Var)]
