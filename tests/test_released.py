"""Work that a released version stored keeps its keys, and finishes. Never edit `fixtures/`."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import grim_jax
from grim_jax import frozen, settings
from grim_jax.cli import main
from grim_jax.config import files
from grim_jax.config.schema import Config
from grim_jax.engine import driver
from grim_jax.execution.runner import settled
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from grim_jax.storage.folder import Folder
from grim_jax.storage.manifest import Manifest
from tests.toys import A, B, C, refused, stored

FIXTURES = Path(__file__).parent / "fixtures"
KEYS = json.loads((FIXTURES / "released-keys.json").read_text())
CONTROLS = {n: {"base": "grim", "generator.feature_network": n} for n in ("twin", "untrained")}


def copied(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / "run[1]")


@pytest.mark.parametrize("name", sorted({line.split()[0] for line in KEYS}))
def test_every_released_plan_keeps_its_keys(name, tmp_path):
    config, _ = settled(grim_jax.preset(name, variants=CONTROLS), (), Folder(tmp_path, Manifest()))
    table, found = MethodTable(config, {}), {}
    for line in (line for line in KEYS if line.split()[0] == name):
        _, method, scratch = line.split()
        nodes = plan(table.recipe(method), scratch == "scratch=True")
        found[line] = [node.key for node in nodes]
    assert len(KEYS) == 174 and found and found == {line: KEYS[line] for line in found}


def test_every_setting_has_a_frozen_default_and_those_of_format_1_never_change():
    assert frozen.DEFAULTS.keys() == settings.values(Config()).keys()
    first = repr(sorted((name, frozen.DEFAULTS[name]) for name in list(frozen.DEFAULTS)[:118]))
    assert hashlib.sha256(first.encode()).hexdigest()[:16] == "7b058002b7d3ead6"


def test_a_changed_default_does_not_reuse_the_old_defaults_stages(monkeypatch):
    def keys(config):
        return [node.key for node in plan(MethodTable(config, {}).recipe("none"))]

    before = keys(config := grim_jax.preset("smoke"))
    monkeypatch.setattr(config.teacher.__dataclass_fields__["discount"], "default", 0.5)
    assert keys(config) == before
    assert keys(replace(config, teacher=replace(config.teacher, discount=0.5)))[1] != before[1]


def test_a_stored_config_takes_what_it_lacks_from_the_frozen_defaults(monkeypatch):
    changed = grim_jax.preset("quickstart", teacher={"dueling": True})
    monkeypatch.setattr(files, "base_preset", lambda family: changed)
    assert not grim_jax.preset(FIXTURES / "run-1/config.toml").teacher.dueling


def test_a_gan_in_a_users_method_is_keyed_by_its_settings_alone(monkeypatch):
    def key(**changes):
        own = {"mine": grim_jax.Method(generator=grim_jax.GAN(beta=0, hidden=[8], **changes))}
        return plan(MethodTable(grim_jax.preset("smoke"), own).recipe("mine", False))[3].key

    assert key() == "generator-38232fbe51a067a8" != key(latents=3)


@pytest.mark.system
def test_an_unfinished_run_of_format_1_finishes_from_its_checkpoint_and_grows(
    tmp_path, no_page, monkeypatch
):
    out, resumed, resume = copied("run-1-unfinished", tmp_path), [], driver.Driver.resume
    monkeypatch.setattr(driver.Driver, "resume", lambda *a: (resumed.append(a[2]), resume(*a)))
    before = stored(out)
    assert main(["run", str(out / "config.toml"), "--out", str(out)]) == 0
    assert resumed == [9] and before.items() < stored(out).items()
    found, expected = (
        pd.read_csv(path).query("metric == 'loss'")
        for path in (out / "training.csv", FIXTURES / "run-1-finished-training.csv")
    )
    np.testing.assert_allclose(found["value"], expected["value"], rtol=1e-3)

    # Its second stage holds two games' states. Today's third holds only its own.
    run = grim_jax.run(grim_jax.load(out).config.override(tasks=[A, B, C, "asterix"]), out)
    sizes = run.stages.query("stage == 'generator'")["bytes"].tolist()
    assert sizes == [20_000, 40_000, 20_000]
    two, three = (run.generator("real", 0, after).params["states"] for after in (B, C))
    assert len(three) == 60 and (three[:40] == two).all()
    assert (
        json.loads((out / "manifest.json").read_text())["methods"]["real"]["stored_bytes"] == 60_000
    )


@pytest.mark.system
def test_a_run_of_format_1_with_users_generators_opens_and_grows(tmp_path, no_page, capsys):
    out, code = copied("run-1-own", tmp_path), FIXTURES / "own_methods.py"
    command = ["run", str(out / "config.toml"), "--out", str(out), "--methods"]
    own, before = [f"{code}:mean", f"{code}:gan"], stored(out)
    assert main([*command, *own]) == 0 and stored(out) == before
    assert main([*command, *own, "--tasks", A, B, C]) == 0
    assert before.items() < stored(out).items()
    assert grim_jax.load(out).summary["final"].notna().sum() == 2 * 3
    edited = tmp_path / "own_methods.py"
    edited.write_text(f"# A remark.\n{code.read_text()}")
    assert main([*command, f"{edited}:mean", f"{edited}:gan"]) == 0
    edited.write_text(code.read_text().replace("64", "32"))
    assert "has changed" in refused(capsys, *command, f"{edited}:mean", f"{edited}:gan")


def test_a_run_of_format_1_is_reported_with_its_unlogged_terms_blank(tmp_path):
    out = copied("run-1", tmp_path)
    scores = (out / "scores.csv").read_bytes()
    page = grim_jax.report(out).read_text()
    assert 'alt="Losses of each stage"' in page and (out / "scores.csv").read_bytes() == scores
    logged = pd.read_csv(out / "training_curves.csv").query("stage == 'ltm'")["metric"]
    assert "loss" in set(logged) and not {"distillation", "rehearsal"} & set(logged)
    pdfs = [path.read_bytes() for path in out.glob("figures/*.pdf")]
    assert len(pdfs) > 3 and all(b"/Type3" not in pdf and b"/FontFile2" in pdf for pdf in pdfs)
