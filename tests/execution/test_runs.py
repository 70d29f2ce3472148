"""Whole runs, on toy games that take moments to learn."""

import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import grim_jax
from grim_jax import InputError
from grim_jax.errors import RunError
from tests.toys import A, B, C, Signal, constant_generator, run, same_bits, stored

pytestmark = pytest.mark.usefixtures("toy_games", "no_page")


def stage_folder(out, method, kind, task):
    stages = json.loads((out / "manifest.json").read_text())["methods"][method]["stages"]
    return out / "stages" / next(s["key"] for s in stages if (s["kind"], s["task"]) == (kind, task))


def test_rehearsal_keeps_three_games_and_distillation_alone_keeps_one(tmp_path):
    result = run(tmp_path, methods=["none", "real"], tasks=[A, B, C])
    summary = result.summary.set_index(["method", "task"]).sort_index()
    assert summary.loc["real", "retained"].min() > 0.9
    assert summary.loc[("none", C), "retained"].min() > 0.9
    assert summary.loc[("none", A), "forgetting"].min() > 0.8
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv"), result.summary)
    states = jnp.stack([Signal(0).observe((cell, 0)) for cell in range(6)])
    assert result.policy("none", 1, after=A)(states).argmax(-1).tolist() == [0, 1, 2, 3, 4, 5]
    assert result.teacher(A, 0)(states).argmax(-1).tolist() == [0, 1, 2, 3, 4, 5]
    rehearsed = result.generator("real", 0).sample(jax.random.key(0), 1000)
    assert rehearsed[:, 0, 0, :3].mean(axis=0).tolist() == pytest.approx([0.5, 0.5, 0], abs=0.06)
    methods = json.loads((tmp_path / "manifest.json").read_text())["methods"]
    assert (methods["none"]["stored_bytes"], methods["real"]["stored_bytes"]) == (0, 2 * 64 * 1000)


@pytest.mark.parametrize("earlier", [[A], [A, B]])
def test_grim_reads_no_state_of_an_earlier_game_except_to_evaluate(earlier, tmp_path, toy_games):
    whole = run(tmp_path / "whole", tasks=[A, B, C])
    # Go back to the end of the earlier games' stages, and destroy all that could hold their
    # states: the games themselves, their teachers, and the samples kept for figures.
    out = shutil.copytree(tmp_path / "whole", tmp_path / "again")
    for kind, task in ("ltm", B), ("generator", B), ("ltm", C):
        if task not in earlier:
            shutil.rmtree(stage_folder(out, "grim", kind, task))
    for task in earlier:
        toy_games[task] = Signal(channel=5)
        for weights in stage_folder(out, "grim", "teacher", task).glob("*/weights"):
            shutil.rmtree(weights)
    for samples in out.glob("stages/*/*/samples.npz"):
        samples.unlink()
    again = run(out, tasks=[A, B, C])
    assert all(same_bits(whole.policy("grim", seed), again.policy("grim", seed)) for seed in (0, 1))
    assert not whole.scores.equals(again.scores)  # Evaluation did play the swapped games.
    # What does cross is the same size however many states the generator saw.
    shapes = jax.tree.map(np.shape, whole.generator("grim", 0).params)
    assert {shape[0] for shape in jax.tree.leaves(shapes, lambda x: type(x) is tuple)} <= {
        8,
        32,
        1000,
    }


def test_a_run_grows_by_training_only_what_is_new(tmp_path):
    assert run(tmp_path, until="teachers").summary["final"].isna().all()
    teachers = stored(tmp_path)
    first = run(tmp_path, methods=["none"]).scores
    before = stored(tmp_path)
    assert teachers.items() < before.items()
    result = run(tmp_path, methods=["real"])
    new = dict(stored(tmp_path).items() - before.items())
    assert sorted(path.parent.name[:3] for path in new) == ["gen", "gen", "ltm", "ltm"]
    assert (
        result.scores.query("method == 'none'")
        .reset_index(drop=True)
        .equals(first.query("method == 'none'").reset_index(drop=True))
    )
    assert set(run(tmp_path, methods=["none"], seeds=[4, 5]).summary["seed"]) == {0, 1, 4, 5}
    assert before.items() < stored(tmp_path).items()


def test_a_change_that_would_orphan_work_is_named_and_nothing_is_touched(tmp_path):
    run(tmp_path, methods=["none"])
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}
    with pytest.raises(InputError, match=r"ltm\.steps was 4800 and is now 64"):
        run(tmp_path, methods=["real"], ltm={"steps": 64})
    with pytest.raises(InputError, match="tasks was"):
        run(tmp_path, methods=["none"], tasks=[B, A])
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="another process"):
        run(tmp_path, methods=["none"])
    files.pop(tmp_path / ".lock", None)
    assert files == {path: path.read_bytes() for path in files}


def test_raw_targets_start_from_a_copy_of_the_teacher(tmp_path):
    variants = {"raw": {"base": "none", "ltm": {"targets": "raw"}}}
    result = run(tmp_path, methods=["none", "raw"], variants=variants)
    assert same_bits(result.policy("raw", 0, after=A), result.teacher(A, 0))
    assert not same_bits(result.policy("none", 0, after=A), result.teacher(A, 0))
    assert len(list(tmp_path.glob("stages/teacher-*"))) == 2


def test_a_users_method_is_read_back_without_its_code(tmp_path):
    own = constant_generator()
    run(tmp_path, {"all_off": own}, methods=["none"])
    assert set(run(tmp_path, methods=["none"]).summary["method"]) == {"none", "all_off"}
    result = grim_jax.load(tmp_path)
    assert not same_bits(result.policy("all_off", 0), result.policy("none", 0))
    assert not result.generator("all_off", 0, code=own).sample(jax.random.key(0), 2).any()
    with pytest.raises(InputError, match="code="):
        result.generator("all_off", 0)
    with pytest.raises(InputError, match=r"--methods FILE\.py:NAME"):
        grim_jax.run(grim_jax.preset(tmp_path / "config.toml"), tmp_path)
    with pytest.raises(InputError, match="the code behind method all_off has changed"):
        run(tmp_path, {"all_off": constant_generator(extra=1)}, methods=["none"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sample": None}, "no `sample`"),
        ({"sample": lambda params, key, n, spec: jnp.zeros((n, *spec.shape))}, "must return bool"),
        ({"init": lambda key, context: ([jnp.zeros(1)], ())}, "dict of arrays"),
        ({"step": lambda params, state, key, context: ({}, state, {})}, "shaped as `init`"),
        ({"step": lambda *_: 1 / 0}, r"ZeroDivisionError.*test_runs\.py, line"),
    ],
)
def test_a_broken_generator_is_refused_before_training(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(tmp_path / "out", {"mine": constant_generator(**changes)})
    assert not (tmp_path / "out").exists()


def test_a_diverging_seed_stops_the_run_and_is_not_stored(tmp_path):
    def explode(params, state, key, context):
        return {"mean": params["mean"] / 0}, state, {}

    with pytest.raises(RunError, match=r"generator minatar/breakout \(mine\): seed 0 .* step 5"):
        run(tmp_path, {"mine": constant_generator(step=explode)}, methods=["none"])
    assert {path.name for path in tmp_path.glob("stages/generator-*/*")} <= {
        ".lock",
        "diverged.txt",
    }


def test_alpha_may_differ_between_games(tmp_path, toy_games):
    toy_games[C] = toy_games[B]  # So that it compiles nothing new.
    variants = {"each": {"base": "real", "ltm.alpha": [0, 0.4, 1]}}
    done = run(tmp_path, methods=["real", "each"], variants=variants, tasks=[A, B, C])
    assert same_bits(done.policy("each", 0, B), done.policy("real", 0, B))
    terms = done.training.query("method == 'each' and stage == 'ltm' and train_task == @C")
    terms = terms.pivot(index=["seed", "step"], columns="metric", values="value")
    assert terms["loss"].equals(terms["distillation"]) and terms["rehearsal"].max() > 0
    assert done.stages.query("stage == 'generator'")["bytes"].unique().tolist() == [64_000]


def test_a_run_describes_itself_and_takes_input_as_people_give_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.DS_Store").touch()
    done = run("~/out", methods=["none"], seeds=np.arange(2))
    assert (done.seeds, done.methods, done.tasks) == ([0, 1], ["none"], [A, B])
    assert done.config.ltm.steps == 4800 and "6 of 6 stages done" in repr(done)
    done.policy("none", 0, "breakout").save("~/first.npz")
    assert grim_jax.load_policy("~/first.npz").origin.tasks == (A,)
    with pytest.raises(InputError, match="name a game"):
        done.policy("none", 0, after=0)
