"""Two of a user's parts share a key if, and only if, they would compute the same."""

import functools
import logging
import operator
import sys
from types import ModuleType

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grim_jax.fingerprints import fingerprint
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from grim_jax.pipeline.user_code import References
from tests.toys import constant_generator, toy_config

SOURCE = """
import flax.linen as nn
SCALE = 2
def helper(x, shift=1):
    return SCALE * x + shift
class Mine(nn.Module):
    width: int = 3
    def __call__(self, x):
        return helper(nn.relu(x))
def unused():
    return 0
part = Mine()
"""


class Slots:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


def closure(value):
    return lambda: value


HOLDERS = [
    closure,
    Slots,
    jnp.asarray,
    lambda value: {"a": [value]},
    lambda value: functools.partial(max, value),
    lambda value: jax.jit(closure(value)),
    lambda value: optax.adam(float(value.sum())),
    lambda value: nn.Sequential([nn.Dense(int(value.sum()) + 1), nn.relu]),
]


@given(st.sampled_from(HOLDERS), st.integers(0, 1999))
def test_one_element_of_a_large_array_counts_wherever_it_is_held(hold, at):
    same, also, other = np.zeros((3, 2000), np.float32)
    other[at] = 1
    assert fingerprint(hold(same)) == fingerprint(hold(also)) != fingerprint(hold(other))


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("SCALE = 2", "SCALE = 3", True),
        ("shift=1", "shift=2", True),
        ("x + shift", "x - shift", True),
        ("nn.relu", "nn.tanh", True),
        ("Mine()", "Mine(width=4)", True),
        ("return 0", "return 1", False),
        ("x + shift", "x+shift  # A remark.\n", False),
    ],
)
def test_an_edit_counts_if_the_part_reaches_it(old, new, counts, tmp_path):
    found = []
    for name, text in ("a.py", SOURCE), ("b.py", SOURCE.replace(old, new)):
        (tmp_path / name).write_text(text)
        reference = References([f"{tmp_path / name}:part"])
        found.append(fingerprint(reference.load().methods["part"]))
    assert (found[0] != found[1]) == counts


def test_a_logger_and_a_web_of_shared_objects_are_no_trouble():
    web, logger = [], logging.getLogger("mine")
    for _ in range(60):
        web = [web, web]
    before = fingerprint(closure((web, logger)))
    logging.getLogger("another")
    assert fingerprint(closure((web, logger))) == before


def scaled(x, y):
    return x * y


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (jax.vmap(scaled, (0, None)), jax.vmap(scaled, (None, 0))),
        (jax.grad(scaled, 0), jax.grad(scaled, 1)),
        (jax.grad(scaled), jax.jit(scaled)),
        (operator.lt, operator.gt),
        ([pd.DataFrame({"a": [1.0]})], [pd.DataFrame({"a": [2.0]})]),
    ],
)
def test_what_a_library_makes_counts_with_its_arguments(a, b):
    assert fingerprint(a) == fingerprint(a) != fingerprint(b)


def test_a_helper_module_counts_however_it_is_reached(monkeypatch):
    def imports_it():
        from helper_of_mine import SCALE

        return SCALE

    monkeypatch.setitem(sys.modules, "helper_of_mine", module := ModuleType("helper_of_mine"))
    found = set()
    for module.SCALE in 1, 2:
        found |= {fingerprint(module), fingerprint(imports_it)}
    assert len(found) == 4


def test_a_global_that_only_shares_an_attributes_name_or_a_cached_result_does_not_count():
    exec(
        "class A:\n @cached\n def f(self): return self.lr",
        scope := {"cached": functools.cached_property, "__name__": "mine"},
    )
    (part := scope["A"]()).lr = 1
    before, scope["lr"] = fingerprint(part), 5
    assert part.f == 1 and fingerprint(part) == before


def test_two_lambdas_on_one_line_differ():
    first, second = lambda x: x + 1, lambda x: x - 1
    assert fingerprint(first) != fingerprint(second)


def test_generators_that_differ_in_a_large_array_or_in_their_pool_share_no_stage():
    def last_generator(table, **changes):
        own = {"mine": constant_generator(table=table)}
        config = toy_config(tasks=["breakout", "freeway", "asterix"], generator=changes)
        nodes = plan(MethodTable(config, own).recipe("mine"))
        return [node.key for node in nodes if node.kind == "generator"][-1]

    zeros = np.zeros(2000)
    assert last_generator(zeros) == last_generator(zeros.copy())
    assert last_generator(zeros) != last_generator(np.eye(1, 2000, 1000)[0])
    assert last_generator(zeros, batch_size=2) != last_generator(zeros, batch_size=3)


ANNOTATED = """
import typing
class Pair(typing.NamedTuple):
    first: int = 1
def helper(x, shift=1):
    def inner(y: int) -> Pair:
        return Pair(y)
    return inner(x)
"""
INNER_CLASS = """
def helper(x, shift=1):
    class Inner:
        size: int = 3
        def grow(self):
            self.size += 1
    return Inner().size * x
"""


@pytest.mark.parametrize(
    ("source", "key"),
    [
        (SOURCE.replace("x + shift", "x[:, 1:3] + x[2:] * 7"), "17e0112fc40f970d"),
        (SOURCE + ANNOTATED, "bd821d0b1a73466c"),
        (SOURCE.replace("x + shift", "any(v for v in x) + all(v for v in x)"), "e3858719274b5660"),
        (SOURCE + INNER_CLASS, "46c6c8b07a88692a"),
        ("\n" * 9 + SOURCE + INNER_CLASS, "46c6c8b07a88692a"),
    ],
    ids=["slices", "annotations", "any", "inner class", "inner class, moved down"],
)
def test_a_part_keeps_the_key_that_it_had_under_python_3_11(source, key, tmp_path):
    (path := tmp_path / "a.py").write_text(source)
    part = References([f"{path}:part"]).load().methods["part"]
    assert fingerprint(part)[:16] == key
