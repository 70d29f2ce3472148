"""The real command on real MinAtar, with the manual's own generator beside ours."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.system
DOCS = Path(__file__).parents[1] / "docs"
METHODS = ["none", "noise", "real", "repr", "grim"]


def test_every_method_runs_and_is_reported(tmp_path, optimised_commands):
    (tmp_path / "mine.py").write_text((DOCS / "examples/vae.py").read_text())
    command = [sys.executable, "-m", "grim_jax", "run", "smoke", "--out", "a <b>"]
    command += ["--methods", *METHODS, "mine.py:vae"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    out = tmp_path / "a <b>"
    assert (
        (out / "scores.csv")
        .read_text()
        .startswith("method,seed,stage,train_task,step,eval_task,mean_return,std_return,episodes\n")
    )
    summary = pd.read_csv(out / "summary.csv")
    assert ",".join(summary) == "method,seed,task,random,teacher,learned,final,retained,forgetting"
    assert list(summary["method"].unique()) == [*METHODS, "vae"] and len(summary) == 6 * 2 * 2
    assert summary["final"].notna().all()
    breakout = summary[summary["task"] == "minatar/breakout"]
    assert (breakout["learned"] > 2 * breakout["random"]).all()
    assert len(list(out.glob("stages/teacher-*"))) == 2
    page = (out / "report.html").read_text()
    assert "<td>vae</td>" in page and "vae" in done.stdout
    assert page.count('src="data:image/png') == len(list(out.glob("figures/*.pdf"))) > 5
    assert "a &lt;b&gt;" in page and "<b>" not in page
