"""The commands that sweep, borrow teachers, and work on a finished run."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import grim_jax
from grim_jax.cli import main
from grim_jax.config.files import to_toml
from grim_jax.execution.sweep import expand
from grim_jax.pipeline.user_code import Code
from grim_jax.reporting.page import write_page
from tests.toys import A, B, refused, run, same_bits, stored, toy_config

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("toy_games", "no_page")]


@pytest.fixture(autouse=True)
def toy_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy.toml").write_text(to_toml(toy_config()))


def command(line):
    assert main(line.split()) == 0


def count(out, kind):
    return len(list(out.glob(f"stages/{kind}-*")))


def test_a_sweep_shares_stages_and_programs_and_equals_single_runs(tmp_path, compiled):
    single = run(tmp_path / "single", ltm={"alpha": 0.3})
    compiled.clear()
    command("sweep toy.toml --out out --ltm.alpha 0.1 0.3 0.5 0.9")
    out = tmp_path / "out"
    assert [count(out, kind) for kind in ("teacher", "generator", "ltm")] == [2, 1, 1 + 4]
    assert not compiled
    table, swept = pd.read_csv(out / "sweep.csv"), grim_jax.load(out)
    assert table["ltm.alpha"].tolist() == [0.1, 0.3, 0.5, 0.9]
    assert table["mean_retained"][1] == pytest.approx(single.summary["retained"].mean())
    assert same_bits(swept.policy(table["method"][1], 0), single.policy("grim", 0))
    assert not same_bits(swept.policy(table["method"][0], 0), single.policy("grim", 0))


def test_beta_and_rates_change_the_result_and_compile_nothing(tmp_path, compiled):
    run(tmp_path / "first")
    compiled.clear()
    grid = "--generator.beta 1 10 --ltm.learning-rate 1e-3 1e-2"
    command(f"sweep toy.toml --out out {grid} --teacher.learning-rate 4e-3")
    assert not compiled
    swept = grim_jax.load("out")
    base, other_beta, other_rate, _ = swept.summary["method"].unique()
    assert not same_bits(swept.policy(base, 0), swept.policy(other_rate, 0))
    assert not same_bits(swept.generator(base, 0).params, swept.generator(other_beta, 0).params)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("--ltm.alpha 0.5", "several values"),
        ("--ltm.alpha 0.5 0.50", "twice"),
        ("--methods grim-plus --ltm.alpha 0.2 0.5", "never read by grim-plus"),
        ("--methods repr --generator.beta 1 10", "never read by repr"),
        ("--methods none --generator.steps 1 10", "never read by none"),
        ("--teacher.replay-size 10 100", "never read by grim"),
        ("--ltm.alpha 0.5 2", "at most 1"),
        ("--eval.epsilon 0.1 0.2", "cannot set eval.epsilon"),
        ("--ltm.steps " + " ".join(map(str, range(100, 400))), "limit is 256"),
    ],
)
def test_a_bad_sweep(grid, message, tmp_path, capsys):
    assert message in refused(capsys, "sweep", "toy.toml", "--out", "out", *grid.split())
    assert not (tmp_path / "out").exists()


def test_a_sweep_repeats_no_point_that_cannot_differ():
    grid = {"teacher.algorithm": ["dqn", "pqn"], "teacher.trace": [0.4, 0.8], "ltm.alpha": [0.1]}
    config = expand(toy_config(), grid, Code()).config
    endings = [name.partition("algorithm-")[2] for name in config.methods]
    assert endings == ["dqn", "pqn-teacher-trace-0.4", "pqn-teacher-trace-0.8"]
    assert config.ltm.alpha == 0.1


def test_a_new_rate_for_tiles_compiles_nothing(tmp_path, compiled):
    tiles = {"steps": 150, "width": 16, "batch_size": 8}
    run(tmp_path / "first", methods=["none", "grim-plus"], tiles=tiles)
    compiled.clear()
    config = toy_config(methods=["none", "grim-plus"], tiles=tiles)
    swept = grim_jax.sweep(config, "out", {"tiles.learning_rate": np.array([0.02, 0.03])})
    assert "jit(_chunk)" not in compiled and swept.methods[0] == "none"
    assert not same_bits(*(swept.generator(name, 0).params for name in swept.methods[1:]))


def test_a_diverging_point_is_recorded_and_holds_back_no_other(tmp_path, capsys):
    line = (
        "sweep toy.toml --out out --methods none --ltm.optimiser adam --ltm.learning-rate 2e9,2e-3"
    )
    for again in False, True:
        assert main(line.split()) == 1
        said = capsys.readouterr().err
        assert "NaN or infinite" in said and ("diverged.txt" in said) == again
        assert pd.read_csv("out/sweep.csv")["seeds"].tolist() == [0, 2]
    command("status out")
    assert "failed   ltm" in capsys.readouterr().out


def test_teachers_come_from_a_run_or_from_files(tmp_path, capsys):
    source = run(tmp_path / "source", methods=["none"])
    command("run toy.toml --out a --methods none --teachers source --teacher.steps 4096")
    assert same_bits(grim_jax.load("a").teacher(B, 1), source.teacher(B, 1))
    assert "teacher" not in set(pd.read_csv("a/training.csv")["stage"])
    source.teacher(A, 1).save("a.npz")
    source.teacher(B, 1).save("b.npz")
    command("run toy.toml --out b --methods none --teachers a.npz b.npz")
    borrowed = grim_jax.load("b")
    assert same_bits(borrowed.teacher(A, 0), source.teacher(A, 1))
    assert (borrowed.summary["learned"] > 8).all()

    line = ["run", "toy.toml", "--out", "b", "--methods", "none", "--teachers"]
    assert "seed 9" in refused(capsys, *line, "source", "--seeds", 9)
    source.teacher(A, 0).save("a.npz")
    assert "teachers' files" in refused(capsys, *line, "a.npz", "b.npz")
    (tmp_path / "b.npz").write_bytes((tmp_path / "b.npz").read_bytes()[:-500])
    assert "b.npz" in refused(capsys, *line, "a.npz", "b.npz")


def test_eval_repeats_the_scores_or_follows_new_rules(tmp_path):
    out = run(tmp_path / "out", methods=["none"]).path
    summary = (out / "summary.csv").read_bytes()
    command("eval out")
    assert (out / "eval/unchanged/summary.csv").read_bytes() == summary
    command("eval out --eval.epsilon 1 --eval.episodes 64")
    blind = pd.read_csv(out / "eval/episodes-64,epsilon-1.0/summary.csv")
    assert blind["teacher"].tolist() == pytest.approx([10 / 6] * 4, abs=0.5)
    assert (out / "summary.csv").read_bytes() == summary


def test_play_shows_each_game_before_and_after_the_next(tmp_path, capsys):
    out = run(tmp_path / "out", methods=["none"]).path
    command("play out --seed 1")
    with Image.open(out / "play/none-seed-1-breakout.gif") as first:
        assert (first.n_frames, first.width) == (10, 512)
    with Image.open(out / "play/none-seed-1-space_invaders.gif") as last:
        assert last.width == 252
    assert "seed 5" in refused(capsys, "play", "out", "--seed", 5)
    assert "Did you mean 'none'" in refused(capsys, "play", "out", "--methods", "nine")
    assert "--steps" in refused(capsys, "play", "out", "--steps", 0)


@pytest.mark.parametrize("name", ["report", "eval", "play", "ntk"])
def test_a_missing_folder_is_named(name, capsys):
    assert "no folder absent" in refused(capsys, name, "absent")


def test_a_report_pools_like_methods_and_tells_unlike_ones_apart(tmp_path, monkeypatch, capsys):
    run(tmp_path / "a", methods=["none", "real"])
    run(tmp_path / "=<i>", methods=["none", "real"], seeds=[2, 3], ltm={"alpha": 0.7})
    run(tmp_path / "other", methods=["none"], tasks=[A])
    before = stored(tmp_path / "a")
    monkeypatch.setattr("grim_jax.api.write_page", write_page)
    command("report a =<i> --out both")
    seeds = pd.read_csv("both/summary.csv").groupby("method")["seed"].nunique().to_dict()
    assert seeds == {"none": 4, "real (a)": 2, "real (=<i>)": 2}
    page = (tmp_path / "both/report.html").read_text()
    assert "<td>real (=&lt;i&gt;)</td>" in page and "<i>" not in page
    assert stored(tmp_path / "a") == before
    assert "different games" in refused(capsys, "report", "a", "other")
    assert "other files" in refused(capsys, "report", "a", "--out", tmp_path)


def test_tensorboard_logs_hold_the_runs_scores(tmp_path):
    result = run(tmp_path / "out", until="teachers", tensorboard=True)
    (log,) = tmp_path.glob("out/tensorboard/*/teacher-breakout/seed-1/events*")
    data, values = log.read_bytes(), {}
    while data:  # A record is its length, a checksum, the event and another checksum.
        size = int.from_bytes(data[:8], "little")
        for value in Event.FromString(data[12 : 12 + size]).summary.value:
            values[value.tag] = value.simple_value
        data = data[16 + size :]
    teacher = result.summary.query("seed == 1")["teacher"].iloc[0]
    assert values[f"score/{A}"] == teacher and values["teacher/loss"] > 0
