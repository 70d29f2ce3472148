import re
import runpy
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import grim_jax
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from tests.toys import toy_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    for module in (
        grim_jax,
        grim_jax.losses,
        grim_jax.analysis,
        grim_jax.figures,
        grim_jax.statistics,
    ):
        for name in module.__all__:
            assert getattr(module, name) and re.search(rf"[`.]{name}[`(.]", page), name


@pytest.mark.system
def test_the_api_example(toy_games, no_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy = toy_config()
    monkeypatch.setattr(grim_jax, "preset", lambda name, **changes: toy.override(changes))
    exec(example("api.md", "python"), names := {})
    assert names["q_values"].shape == (100, 6)


def test_the_kernel_example():
    exec(example("analysis.md", "python"), names := {})
    assert names["kernel"].shape == (100, 100)
    predicted, actual = (float(change[0]) for change in names["change"])
    assert predicted == pytest.approx(actual, rel=0.05)


def test_the_examples_of_elephant_in_linen_and_nnx():
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/analysis.md").read_text(), re.S)[
        1:
    ]:
        exec(code, names := {})
        assert names["sparse"].features > 0.5 and names["reach"].error_correction > 0


def test_the_hand_written_loop(monkeypatch):
    monkeypatch.setattr("sys.argv", ["own_loop.py", str(ROOT / "tests/fixtures/run-1")])
    history = runpy.run_path(str(ROOT / "docs/examples/own_loop.py"))["history"]
    assert history[-1] < history[0] / 2


def test_the_floors_are_those_that_are_known_to_work():
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = {r.name: r.specifier for r in map(Requirement, wanted)}
    broken = {
        "orbax-checkpoint": "0.11.0",
        "flax": "0.12.0",
        "pandas": "2.2.0",
        "matplotlib": "3.8.0",
    }
    assert not [name for name, version in broken.items() if version in floors[name]]


def test_the_config_example(tmp_path):
    (tmp_path / "mine.toml").write_text(example("configuration.md", "toml"))
    assert len(grim_jax.preset(tmp_path / "mine.toml").variants) == 2


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("experiments/**/*.toml")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_an_experiments_config_reads(path):
    config = grim_jax.preset(path)
    ends = [plan(MethodTable(config, {}).recipe(name))[-1] for name in config.methods]
    assert {(node.kind, node.tasks) for node in ends} == {("ltm", config.tasks)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
