"""EWC, limited storage, grim-plus, the critic's controls and the scratch test, in whole runs."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

from grim_jax.cli import main
from grim_jax.config.files import to_toml
from grim_jax.consolidation.ltm import Consolidate
from grim_jax.engine.scoring import score
from grim_jax.engine.training import stack
from grim_jax.engine.work import Work
from grim_jax.memories.learnt import Adversarial
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from tests.toys import A, B, C, refused, run, same_bits, stored, toy_config

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("toy_games")]


def states_of(game):
    return jax.vmap(lambda cell: game.observe((cell, 0)))(np.arange(6))


def test_ewc_and_limited_storage_over_three_games(tmp_path, no_page, toy_games):
    toy_games[C] = toy_games[B]  # So that it compiles nothing new.
    methods = ["none", "ewc", "online-ewc", "real-limited"]
    done = run(tmp_path, tasks=[A, B, C], methods=methods, ewc={"states": 64})

    def drift(method):
        before, after = (done.policy(method, 0, task)(states_of(toy_games[A])) for task in (A, C))
        return np.square(after - before).mean()

    assert max(map(drift, methods[1:])) < drift("none") / 2
    entries = json.loads((tmp_path / "manifest.json").read_text())["methods"]
    size = {name: entry["stored_bytes"] for name, entry in entries.items()}
    ltm = sum(leaf.nbytes for leaf in jax.tree.leaves(done.policy("ewc", 0)))
    assert (size["none"], size["online-ewc"], size["ewc"]) == (0, ltm, 2 * ltm)
    assert size["real-limited"] and entries["real-limited"]["stores_states"]
    kept = done.generator("real-limited", 0).sample(jax.random.key(0), 200)
    assert kept[:, 0, 0, :3].mean(axis=0).tolist() == pytest.approx([0.5, 0.5, 0], abs=0.1)


def test_grim_plus_keeps_earlier_games_in_a_fixed_size(tmp_path, no_page, toy_games):
    toy_games[C] = toy_games[B]  # So that it compiles nothing new.
    tiles = {"steps": 150, "width": 16, "batch_size": 8}
    done = run(tmp_path, tasks=[A, B, C], methods=["grim-plus"], tiles=tiles)
    assert done.summary["retained"].min(skipna=False) > 0.9
    early, late = (done.generator("grim-plus", 0, task) for task in (A, B))
    assert jax.tree.map(np.shape, early.params) == jax.tree.map(np.shape, late.params)
    shares = late.sample(jax.random.key(0), 400)[:, 0, 0, :3].mean(axis=0)
    assert shares.tolist() == pytest.approx([0.5, 0.5, 0], abs=0.2)
    entry = json.loads((tmp_path / "manifest.json").read_text())["methods"]["grim-plus"]
    assert entry["stored_bytes"] and not entry["stores_states"]
    opening = done.scores.query("seed == 0 and stage == 'ltm' and step == 0 and train_task == @C")
    config, policy = toy_config(), stack([done.policy("grim-plus", 0, B)])
    [played] = score(config, [A, B, C], [0], policy, 0)
    assert opening["mean_return"].tolist() == [s.mean_return for s in played]


def test_grim_plus_is_parts_that_other_methods_can_take():
    parts = {"generator.kind": "tiles", "ltm.targets": "advantage", "ltm.equal_shares": True}
    config = toy_config(ltm={"targets": "raw"}, variants={"mine": {"base": "grim", **parts}})

    def keys(config, method):
        return [node.key for node in plan(MethodTable(config, {}).recipe(method))]

    assert keys(config, "mine") == keys(config, "grim-plus") != keys(config, "grim")
    assert keys(config.override(ltm={"alpha": 0.9}), "mine") == keys(config, "mine")
    assert keys(config.override(tiles={"steps": 7}), "mine") != keys(config, "mine")
    assert keys(config.override(tiles={"steps": 7}), "grim") == keys(config, "grim")


@pytest.mark.parametrize(("least_weight", "third"), [(0.0, 1 / 3), (0.35, 0.35)])
def test_a_least_share_of_the_batch_and_few_episodes_until_the_end(
    least_weight, third, tmp_path, no_page, toy_games, monkeypatch
):
    toy_games[C], splits, step = toy_games[B], [], Work.train

    def spied(work, activity, stage, *rest):
        if isinstance(stage, Consolidate) and len(work.tasks) > 1:
            splits.append((stage.config.alpha, 1 / stage.shares))
        return step(work, activity, stage, *rest)

    monkeypatch.setattr(Work, "train", spied)
    ltm = {"equal_shares": True, "least_share": 0.4, "least_weight": least_weight}
    few = {"boundary_episodes": 2}
    done = run(tmp_path, tasks=[A, B, C], methods=["real"], ltm=ltm, eval=few)
    np.testing.assert_allclose(splits, [(1 / 2, 0.5), (third, 0.4)])
    scores = done.scores.query("stage == 'ltm'")
    final = (scores["train_task"] == C) & (scores["step"] == scores["step"].max())
    assert set(scores["episodes"][final]) == {done.config.eval.episodes}
    assert set(scores["episodes"][~final]) == {2}
    assert main(["eval", str(tmp_path), "--eval.boundary-episodes", "0"]) == 0
    [again] = tmp_path.glob("eval/*/scores.csv")
    assert set(pd.read_csv(again)["episodes"]) == {done.config.eval.episodes}


def test_tiles_that_cannot_fit_are_refused(capsys, tmp_path):
    common = ["--methods", "grim-plus", "--out", tmp_path]
    assert "draws images" in refused(capsys, "run", "classic", *common)
    assert "must divide 84" in refused(capsys, "run", "atari-smoke", "--tiles.size", 5, *common)


def test_limited_storage_gets_the_bytes_of_the_gans_weights():
    [memory] = MethodTable(toy_config(), {}).recipe("real-limited").memories
    assert memory.budget == 4 * ((32 + 1) * 8 + 2 * 8 + (8 + 1) * 1000)


def test_a_users_method_named_as_a_newer_built_in_one_stays_theirs():
    config = toy_config(variants={"ewc": {"base": "none", "ltm.alpha": 0.9}})
    recipe = MethodTable(config, {}).recipe("ewc")
    assert not recipe.memories and recipe.config.ltm.alpha == 0.9


def test_each_control_shows_the_feature_critic_another_network(
    tmp_path, no_page, toy_games, monkeypatch
):
    shown, real = {}, Adversarial.judge

    def judge(memory, work):
        return shown.setdefault(memory.config.generator.feature_network, real(memory, work))

    monkeypatch.setattr(Adversarial, "judge", judge)
    variants = {n: {"base": "grim", "generator.feature_network": n} for n in ("twin", "untrained")}
    done = run(tmp_path, methods=["grim", *variants], variants=variants, until="scratch")
    first = {name: jax.tree.map(lambda x: x[0], policy) for name, policy in shown.items()}
    states = states_of(toy_games[A])
    right = {
        n: (p(states).argmax(1) == done.teacher(A, 0)(states).argmax(1)) for n, p in first.items()
    }
    assert right["twin"].all() and not right["untrained"].all()
    assert same_bits(first["ltm"], done.policy("grim", 0, A))
    assert not same_bits(first["twin"], done.teacher(A, 0))


def test_from_scratch_tells_real_states_from_noise_and_shares_a_runs_stages(tmp_path, capsys):
    (tmp_path / "toy.toml").write_text(to_toml(toy_config(methods=["none", "noise", "real"])))
    command = [str(tmp_path / "toy.toml"), "--out", str(out := tmp_path / "run")]
    assert "that rehearses" in refused(capsys, "scratch", *command, "--methods", "none")
    assert main(["scratch", *command, "--tasks", A]) == 0
    assert "retained" in capsys.readouterr().out
    assert "From scratch" in (out / "report.html").read_text()
    retained = pd.read_csv(out / "scratch.csv").groupby("method")["retained"].mean()
    assert retained["real"] > 0.95 and retained["noise"] < 0.9
    stores = pd.read_csv(out / "methods.csv", index_col="method")["stores"]
    assert stores[["noise", "real"]].tolist() == ["nothing", "real states"]
    before = stored(out)
    done = run(out, methods=["real"])
    assert before.items() < stored(out).items() and len(list(out.glob("stages/generator-*"))) == 2
    assert done.summary.query("method == 'real'")["final"].notna().all()
