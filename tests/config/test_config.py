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
    assert all(plan(MethodTable(config, {}).recipe(method)) for method in config.methods)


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


@given(
    st.sampled_from(sorted(settings.values(grim_jax.preset("smoke")))),
    st.recursive(
        st.floats() | st.integers() | st.booleans() | st.text(max_size=5), st.lists, max_leaves=3
    ),
)
def test_any_value_is_refused_or_survives_printing(tmp_path_factory, name, value):
    try:
        config = grim_jax.preset("smoke", **{name: value})
    except InputError:
        return
    assert read(tmp_path_factory.mktemp("config"), to_toml(config)) == config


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
