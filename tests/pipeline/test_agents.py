"""An agent file goes on as its own run would have."""

import shutil

import numpy as np
import pandas as pd
import pytest

import grim_jax
from grim_jax import zoo
from grim_jax.cli import main
from grim_jax.config.files import to_toml
from tests.toys import A, B, C, Signal, refused, run, same_bits, toy_config, use_games

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("no_page")]
METHODS = ["grim-plus", "grim", "real", "real-limited", "ewc", "clear", "packnet", "none"]
SETTINGS = {
    "seeds": [1],
    "tiles": {"steps": 20, "width": 16, "batch_size": 8},
    "baseline": {"reservoir": 600},
    "ewc": {"states": 64},
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Each method's agent after two games, whose run is gone, and a run of all three."""
    out = tmp_path_factory.mktemp("agents")
    with pytest.MonkeyPatch.context() as patch:
        use_games(dict.fromkeys([A, B, C], Signal(0)) | {B: Signal(1)}, patch.setattr)
        patch.setattr("grim_jax.api.write_page", lambda *arguments: None)
        two = run(out / "two", methods=METHODS, **SETTINGS)
        for method in METHODS:
            grim_jax.export(two, out / f"{method}.npz", method=method, quiet=True)
        shutil.rmtree(two.path)
        run(out / "three", tasks=[A, B, C], methods=METHODS, **SETTINGS)
        (out / "toy.toml").write_text(to_toml(toy_config(**SETTINGS)))
        yield out


@pytest.mark.parametrize("method", METHODS)
def test_two_games_an_export_and_a_third_equal_three_in_one_run(home, method):
    start = ["--start-from", home / f"{method}.npz", "--tasks", C, "--methods", method]
    assert main(list(map(str, ["run", home / "toy.toml", *start, "--out", home / method]))) == 0
    later, whole = grim_jax.load(home / method), grim_jax.load(home / "three")
    assert same_bits(later.policy(method, 1).params, whole.policy(method, 1).params)
    expected = whole.summary.query("method == @method").reset_index(drop=True)
    pd.testing.assert_frame_equal(later.summary, expected)
    assert later.stages.query("stage == 'teacher' and bytes > 0")["train_task"].tolist() == [C]


def test_an_agent_is_a_policy_and_brings_its_method(home, capsys):
    policy = grim_jax.load_policy(home / "real.npz")
    assert same_bits(policy.params, grim_jax.load(home / "three").policy("real", 1, B).params)
    config = grim_jax.preset(home / "toy.toml")
    config = type(config)(**vars(config) | {"typed": frozenset()})  # As if it were a preset.
    config = config.override(tasks=[C], start_from=str(home / "real.npz"))
    later = grim_jax.run(config, home / "again", quiet=True)
    assert (later.methods, later.tasks) == (["real"], [A, B, C])
    for command in ["ntk", "--states", "2"], ["eval"], ["play", "--steps", "2"]:
        assert main([command[0], str(later.path), *command[1:]]) == 0
    said = capsys.readouterr().out
    assert "teacher is not in this run" in said and "nothing" not in said
    assert main(["export", str(later.path), "--out", str(home / "third.npz")]) == 0
    assert grim_jax.load_policy(home / "third.npz").origin.tasks == (A, B, C)


def test_mistakes_are_named(home, capsys, tmp_path):
    def start(file, *flags):
        flags = ["--start-from", file, "--tasks", C, "--methods", "real", *flags]
        return refused(capsys, "run", home / "toy.toml", "--out", tmp_path / "run", *flags)

    agent = home / "real.npz"
    assert "already knows" in start(agent, "--tasks", B)
    assert "lacks the memory that grim needs" in start(agent, "--methods", "grim")
    assert "cannot change" in start(agent, "--ltm.network.hidden", "8")
    assert "joint needs every teacher" in start(agent, "--methods", "joint")
    assert "drop cycles" in start(agent, "--cycles", "2")
    assert "is a folder" in start(home / "three")
    assert "grim-jax export" in start(zoo.locate("zoo:pong"))
    (tmp_path / "cut.npz").write_bytes(agent.read_bytes()[:5000])
    assert "cut.npz" in start(tmp_path / "cut.npz")
    arrays = dict(np.load(agent))
    arrays["agent/header"] = np.array('{"format_version": 99}')
    np.savez(tmp_path / "newer.npz", **arrays)
    assert "upgrade grim_jax" in start(tmp_path / "newer.npz")
    assert not (tmp_path / "run").exists()

    export = ["export", home / "three", "--out", tmp_path / "agent.npz"]
    assert "name the method" in refused(capsys, *export)
    assert "for seed 7" in refused(capsys, *export, "--method", "real", "--seed", "7")
    assert ".npz" in refused(capsys, *export, "--method", "real", "--out", tmp_path)
