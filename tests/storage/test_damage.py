"""Stored work is never lost to a passing error, an odd path or a deleted folder."""

import errno
import os
import shutil

import numpy as np
import orbax.checkpoint as ocp
import pytest

import grim_jax
from grim_jax import InputError
from grim_jax.cli import main
from grim_jax.errors import RunError
from grim_jax.storage import store
from grim_jax.storage.checkpoints import Checkpoints
from grim_jax.storage.records import Record, Result
from tests.toys import refused, run

WEIGHTS = {"w": np.random.default_rng(0).random(3000)}


def two_checkpoints(folder, warn=pytest.fail):
    checkpoints = Checkpoints(folder, [0], 300, warn)
    for iteration in 1, 2:
        checkpoints.save(iteration, WEIGHTS, {"iteration": iteration})
    return checkpoints


def names(folder):
    return sorted(path.name.partition("-")[0] for path in folder.glob("batch-*/*"))


@pytest.mark.parametrize(
    "error", [MemoryError(), OSError(errno.ESTALE, "Stale"), ValueError("UNAVAILABLE: timed out")]
)
def test_a_passing_error_stops_the_run_and_leaves_both_checkpoints(error, tmp_path, monkeypatch):
    def fail(*arguments):
        raise error

    checkpoints = two_checkpoints(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(RunError, match="Nothing was changed"):
        patch.setattr(ocp.PyTreeCheckpointer, "restore", fail)
        checkpoints.restore(WEIGHTS)
    assert names(tmp_path) == ["1", "2"] and checkpoints.restore(WEIGHTS)[1] == {"iteration": 2}


@pytest.mark.parametrize("harm", [lambda data: data[:100], lambda data: data[::-1]])
def test_damage_is_set_aside_until_a_newer_checkpoint_is_good(harm, tmp_path):
    checkpoints = two_checkpoints(tmp_path, (warnings := []).append)
    victim = max(filter(os.path.isfile, tmp_path.glob("batch-*/2/**/*")), key=os.path.getsize)
    victim.write_bytes(harm(victim.read_bytes()))
    assert checkpoints.restore(WEIGHTS)[1] == {"iteration": 1} and "damaged" in warnings[0]
    checkpoints.save(1, WEIGHTS, {})
    assert names(tmp_path) == ["1", "damaged"]
    checkpoints.save(3, WEIGHTS, {})
    assert names(tmp_path) == ["1", "3"]


def test_a_checkpoint_of_other_shapes_is_left_alone(tmp_path):
    with pytest.raises(RunError, match="other shapes"):
        two_checkpoints(tmp_path).restore({"w": np.zeros(3)})
    assert names(tmp_path) == ["1", "2"]


@pytest.mark.parametrize("name", ["run[1]", "a*b?", "a\\b", "gs:", "é #%20", os.fsdecode(b"\xff")])
def test_weights_read_back_under_any_name(name, tmp_path):
    stages = store.Store(tmp_path / name)
    stages.save("ltm-0", {0: Result(Record(), WEIGHTS)})
    np.testing.assert_array_equal(stages.weights("ltm-0", 0)["w"], WEIGHTS["w"])


def test_a_stage_that_does_not_read_back_is_not_finished(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "read_arrays", lambda path: {"w": 0 * WEIGHTS["w"]})
    with pytest.raises(RunError, match="does not read back"):
        store.Store(tmp_path).save("ltm-0", {0: Result(Record(), WEIGHTS)})
    assert not store.Store(tmp_path).has("ltm-0", 0)


def test_tables_outlive_their_stages(tmp_path, toy_games, no_page, capsys):
    done = run(tmp_path, methods=["none", "real"])
    before, summary = (tmp_path / "scores.csv").read_bytes(), done.summary
    shutil.rmtree(tmp_path / "stages")
    for command in "report", "eval", "ntk":
        assert "stages are gone" in refused(capsys, command, tmp_path)
    with pytest.raises(InputError, match="of real"):
        run(tmp_path, methods=["none"])
    assert (tmp_path / "scores.csv").read_bytes() == before
    assert grim_jax.load_tables(tmp_path).summary["final"].equals(summary["final"])
    run(tmp_path, methods=["none", "real"])
    assert (tmp_path / "scores.csv").read_bytes() == before
    shutil.rmtree(tmp_path / "stages")
    assert main(["report", str(tmp_path), "--force"]) == 0
    assert (tmp_path / "scores.csv").read_text().count("\n") == 1


@pytest.mark.parametrize("name", ["ntk.csv", "ntk.npz"])
@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00 junk", b"method,seed\ngrim,0\n"])
def test_damaged_kernels_are_named_and_block_nothing(name, content, tmp_path, capsys, monkeypatch):
    from grim_jax.reporting import page
    from tests.test_released import copied

    out = copied("run-1", tmp_path)
    header = "method,seed,after,task,other_task,mean_cosine,mean_abs_cosine\n"
    (out / "ntk.csv").write_text(header + "grim,0" + ",minatar/breakout" * 3 + ",0.1,0.1\n")
    np.savez(out / "ntk.npz", **{"grim minatar/breakout": np.eye(2)})
    for part in "comparisons", "_games", "_states", "_training":  # They only take time.
        monkeypatch.setattr(page, part, lambda *arguments: [])
    (out / name).write_bytes(content)
    assert main(["report", str(out)]) == 0
    assert "kernels are left out" in capsys.readouterr().out
    assert "kernels are left out" in (out / "report.html").read_text()
