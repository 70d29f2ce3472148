"""The manual's examples in whole runs, and every command on a user's parts."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import grim_jax
from grim_jax.cli import main
from grim_jax.config.files import to_toml
from grim_jax.pipeline.user_code import References
from grim_jax.storage.checkpoints import Checkpoints
from tests.toys import A, B, C, refused, run, same_bits, stored, toy_config

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
pytestmark = [pytest.mark.system, pytest.mark.usefixtures("no_page")]


def method(name):
    return References([f"{EXAMPLES}/{name}.py:{name}"]).load().methods[name]


def command(*words):
    assert main([str(word) for word in words]) == 0


@pytest.mark.parametrize("name", ["mas", "kl", "residual", "sarsa", "corridor", "catch", "vae"])
def test_an_example_is_short_and_in_the_manual(name):
    assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) <= 50
    assert f"examples/{name}.py" in (EXAMPLES.parent / "extending.md").read_text()


def test_a_regulariser_forgets_less_and_its_bytes_add_to_a_memorys(tmp_path, toy_games):
    toy_games[C] = toy_games[B]  # So that it compiles nothing new.
    (mas := method("mas")).regulariser.strength = 300.0  # These games contradict each other.
    own = {"mas": mas, "both": replace(mas, base="real")}
    done = run(tmp_path, own, tasks=[A, B, C], methods=["none"], regulariser={"states": 64})
    states = jax.vmap(lambda cell: toy_games[A].observe((cell, 0)))(np.arange(6))

    def drift(name):
        return np.square(done.policy(name, 0)(states) - done.policy(name, 0, A)(states)).mean()

    assert drift("mas") < drift("none") / 2
    entries = json.loads((tmp_path / "manifest.json").read_text())["methods"]
    ltm = sum(leaf.nbytes for leaf in jax.tree.leaves(done.policy("mas", 0)))
    assert [entries[name]["stored_bytes"] for name in own] == [2 * ltm, 2 * ltm + 2 * 64 * 1000]
    terms = done.training.query("method == 'both' and stage == 'ltm' and train_task == @C")
    terms = terms.pivot(index=["seed", "step"], columns="metric", values="value")
    weighed = 0.4 * terms["distillation"] + 0.6 * terms["rehearsal"] + terms["penalty"]
    np.testing.assert_allclose(terms["loss"], weighed, rtol=1e-4)


def test_an_objective_a_network_and_a_teacher_work_with_every_command(
    tmp_path, toy_games, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    Path("mine.py").write_text(
        "import grim_jax, kl, residual, sarsa\n"
        "mine = grim_jax.Method(base='real', objective=kl.kl.objective,\n"
        "    network=residual.residual.network, teacher=sarsa.sarsa.teacher)\n"
    )
    Path("toy.toml").write_text(to_toml(toy_config(teacher={"steps": 32_768})))
    code = ["--methods", "mine.py:mine"]
    command("sweep", "toy.toml", "--out", "out", *code, "--ltm.alpha", "0.3", "0.6")
    done, mine = grim_jax.load("out"), References(code[1:]).load().methods["mine"]
    assert len(done.summary) == 8 and done.summary["retained"].min(skipna=False) > 0.8
    command("report", "out")
    assert "--methods FILE.py:NAME" in refused(capsys, "eval", "out")
    command("eval", "out", *code)
    assert Path("out/eval/unchanged/summary.csv").read_text() == Path("out/summary.csv").read_text()
    command("ntk", "out", "--states", 2, *code)
    command("play", "out", "--steps", 2, "--methods", "mine.py:mine")
    assert (
        len(pd.read_csv("out/ntk.csv")) == 2 * 2 * 2 * 3
        and len(list(Path("out/play").iterdir())) == 4
    )

    (policy := done.policy(done.methods[0], 0, code=mine)).save("mine.npz")
    with pytest.raises(grim_jax.InputError, match=r"load_policy\(path, network=\.\.\.\)"):
        grim_jax.load_policy("mine.npz")
    assert same_bits(grim_jax.load_policy("mine.npz", network=mine.network), policy)
    command("play", "mine.npz", "--steps", 2, *code)

    # As if another Python had hashed the networks.
    monkeypatch.setattr("grim_jax.own.fingerprint", lambda code: "other")
    with pytest.raises(grim_jax.InputError, match="the code given is not that network"):
        done.policy(done.methods[0], 0, code=mine)
    monkeypatch.setattr("grim_jax.storage.folder.PYTHON", "4.0")
    with pytest.warns(UserWarning, match="only its weights' shapes are checked"):
        assert same_bits(done.policy(done.methods[0], 0, code=mine).params, policy.params)
    with pytest.raises(grim_jax.InputError, match="the code given is not that network"):
        done.policy(done.methods[0], 0, code=grim_jax.Method(teacher=mine.network))


def test_a_gymnasium_family_learns_resumes_and_is_scored_again(tmp_path, capsys, monkeypatch):
    def save_and_stop(self, *arguments):
        save(self, *arguments)
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    config = toy_config(
        teacher={"window": 8192, "discount": 0.8, "trace": 0},
        env={"sticky_actions": 0},
        methods=["grim", "real"],
    )
    Path("toy.toml").write_text(to_toml(config))
    code, save = ["--families", f"{EXAMPLES}/corridor.py:corridor"], Checkpoints.save
    line = ["run", "toy.toml", "--out", "out", *code, "--tasks", "corridor/left", "Right"]
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        assert main([*line, "--checkpoint-seconds", "0"]) == 130
    assert list(Path("out").glob("stages/teacher-*/batch-*"))
    command(*line)
    summary = grim_jax.load("out").summary
    assert (summary["teacher"] > 0.7).all() and (summary["random"] < 0.3).all()
    assert summary.query("method == 'real'")["retained"].min(skipna=False) > 0.8
    before = stored(Path("out"))
    command("run", "out/config.toml", "--out", "out", *code)
    assert stored(Path("out")) == before
    assert "--families FILE.py:NAME" in refused(capsys, "eval", "out")
    command("eval", "out", *code)
    assert Path("out/eval/unchanged/summary.csv").read_text() == Path("out/summary.csv").read_text()
    command("play", "out", "--methods", "real", "--steps", 3, *code)
    command("ntk", "out", "--states", 2, *code)
    assert grim_jax.load("out").generator("grim", 0).sample(jax.random.key(0), 2).shape == (2, 11)


def test_a_gymnax_family_is_kept_by_grim_plus(tmp_path):
    [balls] = References(families=[f"{EXAMPLES}/catch.py:balls"]).load().families
    config = toy_config(
        tasks=["balls/catch", "balls/dodge"],
        methods=["grim-plus"],
        env={"sticky_actions": 0},
        teacher={"steps": 65_536, "window": 65_536, "discount": 0.8, "trace": 0},
        eval={"episodes": 64},
        ltm={"steps": 48_000, "window": 48_000, "eval_period": 48_000, "learning_rate": 0.01},
        tiles={"steps": 150, "width": 16, "batch_size": 8},
        generator={"states": 1000},
    )
    done = grim_jax.run(config, tmp_path, families=[balls], quiet=True)
    assert done.summary.query("task == 'balls/catch'")["retained"].min(skipna=False) > 0.5
    states = grim_jax.collect_states(done.policy("grim-plus", 0), "catch", 5, families=[balls])
    assert states.sum(axis=(1, 2)).tolist() == [[1, 1, 0]] * 5
