import math
from types import UnionType
from typing import get_args, get_origin

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grim_jax
from grim_jax import InputError, settings
from grim_jax.config.files import preset_names, to_toml
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan

CLEAN = """tasks = ["minatar/freeway", "minatar/asterix"]
methods = ["grim-raw"]
[teacher]
learning_starts = 1000000
[variants.grim-raw]
base = "grim"
ltm.targets = "raw"
"""


def read(tmp_path, text):
    (tmp_path / "config.toml").write_bytes(text.encode())
    return grim_jax.preset(tmp_path / "config.toml")


@pytest.mark.parametrize("name", preset_names())
def test_a_printed_preset_reads_back_and_can_be_planned(name, tmp_path):
    config = grim_jax.preset(name)
    assert read(tmp_path, to_toml(config)) == config
    for method in config.methods:
        nodes = plan(MethodTable(config, {}).recipe(method))
        games = [node.task.partition("#")[0] for node in nodes if node.kind == "ltm"]
        assert tuple(games) == config.tasks * config.cycles


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000").replace("learning_starts", "learning-starts"),
        CLEAN.upper(),
        CLEAN.replace(".grim-raw", ".grim_raw").replace("minatar/freeway", "Freeway-MinAtar"),
    ],
)
def test_a_file_as_people_write_it(text, tmp_path):
    clean = read(tmp_path, CLEAN)
    assert read(tmp_path, text) == clean == read(tmp_path, to_toml(clean))


SETTINGS = list(settings.walk(SMOKE := grim_jax.preset("smoke")))


def valid_values(setting):
    kind, facts = setting.field.type, setting.field.metadata
    several = get_origin(kind) is tuple
    kind = get_args(kind)[0] if get_origin(kind) in (tuple, UnionType) else kind
    low, high = facts["low"], facts["high"]
    if setting.name in ("tasks", "methods"):
        return st.permutations(setting.value)
    if kind is int:
        values = st.integers(1 if low is None else low, high)
    elif kind is float:
        values = st.floats(low or 0, high, exclude_min=low is None)
    elif setting.name in ("teachers", "start_from"):  # A relative path would gain its folder.
        values = st.sampled_from(["zoo", "zoo:pong", '/a "b", c.npz'])
    else:
        values = st.sampled_from(get_args(kind)) if get_args(kind) else st.from_type(kind)
    return st.lists(values, min_size=1, max_size=3, unique=True) if several else values


@given(st.fixed_dictionaries({setting.name: valid_values(setting) for setting in SETTINGS}))
def test_any_valid_config_survives_printing(tmp_path_factory, values):
    config = SMOKE.override(values)
    assert read(tmp_path_factory.mktemp("config"), to_toml(config)) == config


@given(
    st.sampled_from([s.name for s in SETTINGS if s.field.type in (int, float, bool)]),
    st.sampled_from([math.nan, math.inf, -1, 1e10, "", "many", None, [[1]], 1j]),
)
def test_a_value_out_of_range_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        SMOKE.override({name: value})


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("seeds", ["0,1,2"], (0, 1, 2)),
        ("seeds", ["0,", "1"], (0, 1)),
        ("seeds", ["0-3", "7"], (0, 1, 2, 3, 7)),
        ("seeds", np.arange(3), (0, 1, 2)),
        ("teacher.steps", "20M", 20_000_000),
        ("teacher.steps", "1.1k", 1100),
        ("teacher.steps", "1,000,000", 1_000_000),
        ("ltm.network.hidden", ["128,128"], (128, 128)),
        ("methods", ["none,grim"], ("none", "grim")),
        ("tasks", ["Breakout", "space-invaders"], ("minatar/breakout", "minatar/space_invaders")),
    ],
)
def test_a_value_as_people_type_it(name, typed, value):
    assert settings.values(grim_jax.preset("smoke", **{name: typed}))[name] == value


def test_a_setting_that_a_method_never_reads_cannot_refuse_it():
    assert keys("none", generator={"feature_layer": 9}) == keys("none")


def test_a_variants_name_may_hold_a_number(tmp_path):
    config = read(
        tmp_path, 'methods = ["a_0.5"]\n[variants."a_0.5"]\nbase = "grim"\nltm.alpha = 0.5'
    )
    assert config.methods == ("a_0.5",) and read(tmp_path, to_toml(config)) == config
    assert MethodTable(config, {}).recipe("A-0.5").config.ltm.alpha == 0.5


def keys(method="grim", **changes):
    config = grim_jax.preset("smoke", **changes)
    return [node.key for node in plan(MethodTable(config, {}).recipe(method))]


@pytest.mark.parametrize(
    ("changes", "retrained"),
    [
        ({"seeds": [5], "until": "teachers"}, []),
        ({"ltm": {"alpha": 0.3}}, ["ltm"]),
        ({"generator": {"beta": 1}}, ["generator", "ltm"]),
        ({"ltm": {"targets": "raw"}}, ["ltm", "generator", "ltm"]),
        ({"teacher": {"discount": 0.9}}, ["teacher", "ltm", "generator", "teacher", "ltm"]),
    ],
)
def test_a_setting_changes_only_the_stages_that_depend_on_it(changes, retrained):
    assert [key.partition("-")[0] for key in keys(**changes) if key not in keys()] == retrained


def test_a_further_task_keeps_every_stage():
    tasks = ["minatar/breakout", "minatar/space_invaders", "minatar/freeway"]
    assert set(keys()) < set(keys(tasks=tasks))


def test_the_paper_preset_is_the_papers():
    values = settings.values(grim_jax.preset("paper"))
    stated = {"teacher.steps": 20_000_000, "ltm.window": 250_000, "ltm.eval_period": 1_000_000}
    stated |= {"eval.episodes": 30, "eval.epsilon": 0.05, "generator.beta": 1000}
    stated |= {"generator.pool_size": 250_000, "generator.penalty": 10, "generator.drift": 1e-6}
    assert {name: values[name] for name in stated} == stated
