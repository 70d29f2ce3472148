"""Hold `grim-jax submit` on a real Slurm to `grim-jax run`, through every kind of interruption.

Usage: tests/system/cluster.sh python -m tests.system.slurm
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from grim_jax.execution import slurm

SMOKE = ["smoke", "--methods", "none", "grim", "--checkpoint-seconds", "0.5"]
SUBMIT = ["--slurm.cpus", "1", "--slurm.time", "30", "--slurm.memory", "3G"]


def call(*command: Any) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def grim_jax(*arguments: Any) -> str:
    print(text := call(sys.executable, "-m", "grim_jax", *arguments), flush=True)
    return text


def wait(condition: Callable[[], Any], seconds: float = 900) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.2)


def main(home: Path) -> None:
    out, reference = home / """it's a "run" $(true) #1""", home / "reference"
    grim_jax("submit", *SMOKE, "--out", out, *SUBMIT)
    jobs = slurm.sent(out)
    teachers = [job for job in jobs if job.key.startswith("teacher")]
    generator = next(job for job in jobs if job.key.startswith("generator"))
    (obstacle := out / "stages" / generator.key).parent.mkdir(exist_ok=True)
    obstacle.touch()  # A file where the generator's folder must go.

    def under_way(job: slurm.Sent) -> bool:
        return any((out / "stages" / job.key).glob("batch-*/*/notes.json"))

    wait(lambda: under_way(teachers[0]))
    call("scancel", "--signal=USR2", teachers[0].id)  # Slurm's warning of the time limit.
    ltm = next(job for job in jobs if job.key.startswith("ltm"))
    wait(lambda: under_way(ltm))
    call("scancel", "--signal=STOP", ltm.id)  # So that it cannot finish first.
    call("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    wait(lambda: not slurm.live(out))
    for job in teachers[0], ltm:
        story = call("scontrol", "show", "job", job.id) + job.log(out).read_text()
        assert "Restarts=1" in story and "with its progress saved" in story, story

    states = [line.split()[0] for line in grim_jax("status", out).splitlines() if line[0] != " "]
    assert sorted(states) == [*["done"] * 6, "failed", "waiting"], states
    obstacle.unlink()
    grim_jax("submit", *SMOKE, "--out", out, *SUBMIT)
    assert len(slurm.sent(out)) == len(jobs) + 2
    wait(lambda: not slurm.live(out))
    grim_jax("status", out)

    grim_jax("run", *SMOKE, "--out", reference)
    for name in "summary.csv", "scores.csv":
        assert (out / name).read_bytes() == (reference / name).read_bytes(), name
    assert (out / "report.html").exists()
    print("Devices:", json.loads((out / "manifest.json").read_text())["devices"])
    print("The tables are the same, after a time limit, a pre-emption and a failure.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
