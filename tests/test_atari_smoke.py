"""The real command on real Atari."""

import subprocess
import sys

import numpy as np
import pytest

import grim_jax

WITHOUT_ENVPOOL = "import sys; sys.modules['envpool'] = None; "


@pytest.mark.parametrize(
    ("prelude", "backend", "tasks"),
    [
        ("", "envpool", ["atari/pong", "atari/boxing"]),
        (WITHOUT_ENVPOOL, "ale", ["atari/road_runner", "atari/jamesbond", "atari/qbert"]),
    ],
)
def test_two_seeds_pass_through_every_stage(prelude, backend, tasks, tmp_path):
    program = prelude + "import sys; from grim_jax.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "run", "atari-smoke", "--out", str(tmp_path)]
    done = subprocess.run([*command, "--tasks", *tasks], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"{backend} emulator" in done.stderr
    run = grim_jax.load(tmp_path)
    assert run.summary["task"].tolist() == tasks * 2 and run.summary["final"].notna().all()
    frames = np.full((1, 84, 84, 4), 200, np.uint8)
    q = [run.policy("grim", 1, after=task)(frames) for task in tasks[-2:]]
    assert q[0].shape == (1, 18) and not np.allclose(*q)
    assert len(list(tmp_path.glob("stages/generator-*"))) == len(tasks) - 1
