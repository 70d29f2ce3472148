import numpy as np
import pandas as pd
import pytest

import grim_jax
from grim_jax.cli import main
from grim_jax.execution.kernels import block_means

pytestmark = pytest.mark.system


def test_block_means_by_hand():
    kernel = np.array([[1, 0.5, -0.2, 0.4], [0.5, 1, 0, 0.2], [-0.2, 0, 1, -1], [0.4, 0.2, -1, 1]])
    rows = block_means(kernel, ["a", "b"])
    assert [row[:2] for row in rows] == [["a", "a"], ["a", "b"], ["b", "b"]]
    np.testing.assert_allclose([row[2:] for row in rows], [[0.5, 0.5], [0.1, 0.2], [-1, 1]])


def test_an_elephant_run_on_classic_control_gets_its_kernel_drawn(tmp_path, capsys):
    small = {"steps": 200, "network": {"hidden": [16]}}
    config = grim_jax.preset(
        "classic", seeds=[0, 1], methods=["grim"], teacher=small | {"learning_starts": 50},
        ltm=small, generator={"steps": 5}, eval={"episodes": 2, "max_steps": 20},
    )  # fmt: skip
    run = grim_jax.run(config, tmp_path, quiet=True)
    assert "log_a" in run.policy("grim", 0).params["dense_0"]
    assert main(["ntk", str(tmp_path), "--states", "0"]) == main(["ntk", str(tmp_path / "no")]) == 2
    assert main(["ntk", str(tmp_path), "--states", "5"]) == 0
    assert "gym/MountainCar-v0 x gym/Acrobot-v1" in capsys.readouterr().out
    assert len(pd.read_csv(tmp_path / "ntk.csv")) == 2 * 2 * 3  # Seeds, boundaries, pairs of games.
    first, second = np.load(tmp_path / "ntk.npz").values()
    np.testing.assert_allclose([first.diagonal(), second.diagonal()], np.ones((2, 10)), 1e-5)
    assert not np.allclose(first, second)
    assert main(["report", str(tmp_path)]) == 0
    assert 'alt="The cosine NTK between games"' in (tmp_path / "report.html").read_text()
