"""The real command on real Atari."""

import subprocess
import sys

import numpy as np
import pytest

import grim_jax
from grim_jax.cli import main


def passes_through_every_stage(tasks, out):
    command = ["run", "atari-smoke", "--eval.max-steps", "20", "--generator.steps", "2"]
    assert main([*command, "--out", str(out), "--tasks", *tasks]) == 0
    run = grim_jax.load(out)
    assert run.summary["task"].tolist() == tasks * 2 and run.summary["final"].notna().all()
    frames = np.full((1, 84, 84, 4), 200, np.uint8)
    q = [run.policy("grim", 1, after=task)(frames) for task in tasks[-2:]]
    assert q[0].shape == (1, 18) and not np.allclose(*q)
    assert len(list(out.glob("stages/generator-*"))) == len(tasks) - 1


@pytest.mark.system
def test_any_games_on_either_emulator_share_their_programs(
    tmp_path, monkeypatch, capsys, no_page, compiled
):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "envpool", None)
        games = ["atari/road_runner", "atari/jamesbond", "atari/qbert"]
        passes_through_every_stage(games, tmp_path / "three")
    assert "ale emulator" in capsys.readouterr().err and "jit(_chunk)" in compiled
    compiled.clear()
    passes_through_every_stage(["atari/pong", "atari/boxing"], tmp_path / "two")
    assert "envpool emulator" in capsys.readouterr().err and "jit(_chunk)" not in compiled


def test_the_package_imports_without_envpool():
    program = "import sys; sys.modules['envpool'] = None; import grim_jax.commands"
    subprocess.run([sys.executable, "-c", program], check=True)
