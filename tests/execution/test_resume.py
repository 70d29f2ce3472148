"""Runs that are stopped, killed or short of disk, and then repeated."""

import errno
import itertools
import json
import os
import signal

import pytest

import grim_jax
from grim_jax.agents.pqn import PQN
from grim_jax.cli import main
from grim_jax.config.files import to_toml
from grim_jax.consolidation.ltm import Consolidate
from grim_jax.engine import driver
from grim_jax.errors import RunError
from grim_jax.generators.stages import Imagine
from grim_jax.reporting.page import write_page
from grim_jax.storage import checkpoints
from tests.toys import run, same_bits, stored, toy_config

pytestmark = pytest.mark.usefixtures("toy_games", "no_page")
TABLES = "scores.csv", "training.csv", "summary.csv"


class Killed(BaseException):
    """Like SIGKILL, it gives the run no chance to save."""


@pytest.fixture
def chunks(monkeypatch):
    """Counts chunks of training, calling `chunks.at[n]` before the nth. Every 40th is saved."""

    class Chunks:
        count, at = 0, {}

    real = driver._chunk

    def counted(shape, *arguments):
        if isinstance(shape.stage, PQN | Consolidate | Imagine):
            Chunks.count += 1
            Chunks.at.get(Chunks.count, lambda: None)()
        return real(shape, *arguments)

    monkeypatch.setattr(driver, "_chunk", counted)
    monkeypatch.setattr(checkpoints.Checkpoints, "due", property(lambda _: Chunks.count % 40 == 0))
    return Chunks


def kill():
    raise Killed


def tables(out):
    return [(out / name).read_bytes() for name in TABLES]


def killed_after(count, chunks, out):
    chunks.count, chunks.at = 0, {count: kill}
    with pytest.raises(Killed):
        run(out)
    chunks.count, chunks.at = 0, {}


def test_a_run_killed_again_and_again_ends_in_the_same_bytes(tmp_path, chunks):
    whole = run(tmp_path / "whole")
    length, kinds = chunks.count, set()
    for kills in itertools.count():
        chunks.count, chunks.at = 0, {90: kill}  # Shorter than a stage, so it must resume to end.
        try:
            again = run(tmp_path / "again")
            break
        except Killed:
            kinds |= {path.parent.name[:3] for path in tmp_path.glob("again/stages/*/batch-*")}
            assert kills < length / 40
    assert kinds == {"tea", "ltm"}
    assert tables(again.path) == tables(whole.path)
    assert same_bits(again.policy("grim", 1), whole.policy("grim", 1))
    assert not list(again.path.glob("stages/*/batch-*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops_and_no_chunk_is_lost(number, tmp_path, chunks, capsys):
    whole = run(tmp_path / "whole", until="teachers")
    length = chunks.count
    (tmp_path / "toy.toml").write_text(to_toml(toy_config(until="teachers")))
    command = ["run", str(tmp_path / "toy.toml"), "--out", str(tmp_path / "again")]
    chunks.count, chunks.at = 0, {25: lambda: os.kill(os.getpid(), number)}
    assert main(command) == 130
    assert "Repeat the command" in capsys.readouterr().err
    assert main(command) == 0
    assert chunks.count == length
    assert tables(tmp_path / "again") == tables(whole.path)


@pytest.mark.parametrize("part", ["notes", "arrays"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(part, tmp_path, chunks, capsys):
    whole = run(tmp_path / "whole")
    length = chunks.count
    killed_after(90, chunks, tmp_path / "again")
    _, newest = sorted(tmp_path.glob("again/stages/*/batch-*/*"), key=lambda p: int(p.name))
    files = [path for path in newest.rglob("*") if path.is_file()]
    victim = newest / "notes.json" if part == "notes" else max(files, key=os.path.getsize)
    victim.write_bytes(victim.read_bytes()[:100])
    grim_jax.run(toy_config(), tmp_path / "again")
    assert "is damaged" in " ".join(capsys.readouterr().err.split())
    assert chunks.count == length - 40
    assert tables(tmp_path / "again") == tables(whole.path)


def test_a_full_disk_is_named_and_leaves_the_last_checkpoint(tmp_path, chunks, monkeypatch):
    whole = run(tmp_path / "whole")
    length, write = chunks.count, checkpoints.write_arrays

    def fill_up(path, arrays):
        write(path, dict(list(arrays.items())[:2]))
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    chunks.count = 0
    chunks.at = {50: lambda: monkeypatch.setattr(checkpoints, "write_arrays", fill_up)}
    with pytest.raises(RunError, match="No space left on device"):
        run(tmp_path / "again")
    assert len(list(tmp_path.glob("again/stages/*/batch-*/*"))) == 1
    monkeypatch.setattr(checkpoints, "write_arrays", write)
    chunks.count, chunks.at = 0, {}
    assert tables(run(tmp_path / "again").path) == tables(whole.path)
    assert chunks.count == length - 40


def test_a_checkpoint_counts_as_work_that_a_changed_setting_would_orphan(tmp_path, chunks):
    killed_after(50, chunks, tmp_path)
    with pytest.raises(grim_jax.InputError, match=r"teacher\.steps was 8192 and is now 4096"):
        run(tmp_path, teacher={"steps": 4096})


def test_seeds_added_during_a_stage_leave_its_batch_as_it_began(tmp_path, chunks):
    whole = run(tmp_path / "whole", until="teachers")
    killed_after(50, chunks, tmp_path / "again")
    again = run(tmp_path / "again", until="teachers", seeds=[0, 1, 7, 8])
    assert set(again.scores["seed"]) == {0, 1, 7, 8}
    assert same_bits(again.teacher("minatar/breakout", 1), whole.teacher("minatar/breakout", 1))


def test_a_run_in_progress_is_reported_up_to_its_checkpoint(tmp_path, chunks, monkeypatch, capsys):
    killed_after(50, chunks, tmp_path)
    before = stored(tmp_path)
    monkeypatch.setattr("grim_jax.api.write_page", write_page)
    assert main(["report", str(tmp_path)]) == 0
    assert "0 of 2 seeds have finished" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures/teachers.png").exists() and stored(tmp_path) == before


def test_resuming_under_another_emulator_version_names_it(tmp_path, chunks, capsys):
    killed_after(50, chunks, tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    now, manifest["versions"]["pgx"] = manifest["versions"]["pgx"], "1.0.0"
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    grim_jax.run(toy_config(until="teachers"), tmp_path)
    assert f"pgx 1.0.0, and part with {now}" in " ".join(capsys.readouterr().err.split())
