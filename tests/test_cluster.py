"""`submit` and `status`. Scripts stand in for Slurm's commands, and submitit runs the jobs."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import cloudpickle
import pytest
import submitit
from hypothesis import given
from hypothesis import strategies as st
from submitit.core import submission, utils

from grim_jax import cluster
from grim_jax.agents.pqn import PQN
from grim_jax.cli import main
from grim_jax.config.files import to_toml
from grim_jax.config.slurm import SlurmConfig
from grim_jax.engine import driver
from grim_jax.execution import slurm
from tests import toys
from tests.toys import refused, run, toy_config, use_games

pytestmark = pytest.mark.system
NAME = """it's a "run" $(touch oops) #1"""
COMMANDS = {
    "sbatch": """n=$(($(cat count 2>/dev/null || echo 0) + 1)); echo $n > count
        echo "$n $(sed -n 's/^#SBATCH --job-name=//p' "$1") PENDING" > queue/$n
        echo "Submitted batch job $n" """,
    "squeue": "cat queue/* 2>/dev/null; true",
    "scancel": "rm queue/$2",
    "srun": """printf '%s\\n' "$@" > srun.arguments""",
}


class Cluster:
    """A queue that moves only when a test says so."""

    def __init__(self, home, monkeypatch):
        self.home, self.out, self.patch, self.failed = home, home / NAME, monkeypatch, set()
        (home / "queue").mkdir()
        (home / "bin").mkdir()
        for name, text in COMMANDS.items():
            (home / "bin" / name).write_text(f"#!/bin/sh\ncd {shlex.quote(str(home))}\n{text}\n")
            (home / "bin" / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{home / 'bin'}:{os.environ['PATH']}")

    def submit(self, *flags, **changes):
        (self.home / "toy.toml").write_text(to_toml(toy_config(**changes)))
        assert main(["submit", str(self.home / "toy.toml"), "--out", str(self.out), *flags]) == 0

    def queued(self):
        return sorted(slurm.live(self.out), key=int)

    def script(self, job):
        return (self.out / f"slurm/{job}_submission.sh").read_text()

    def after(self, job):
        found = re.search(r"--dependency=afterok:(.*)", self.script(job))
        return found[1].split(":") if found else []

    def start(self, job):
        """One life of the job, in this process. Returns how it exited."""
        numbers = signal.SIGTERM, signal.SIGCONT, signal.SIGUSR2
        handlers = {number: signal.getsignal(number) for number in numbers}
        with self.patch.context() as patch:
            for name, value in {"EXECUTOR": "local", "LOCAL_JOB_ID": job, "FOLDER": ""}.items():
                patch.setenv(f"SUBMITIT_{name}", value)
            try:
                return submission.process_job(self.out / "slurm")
            except SystemExit as exit:
                (self.out / f"slurm/{job}_0_log.out").write_text(f"{exit.code}\n")
                return exit.code
            finally:
                for number, handler in handlers.items():
                    signal.signal(number, handler)

    def drain(self, start=None):
        """Run what can run. The dependants of a failed job stay in the queue."""
        for job in self.queued():
            if not set(self.after(job)) & {*self.failed, *self.queued()}:
                if (start or self.start)(job):
                    self.failed.add(job)
                (self.home / "queue" / job).unlink()

    def status(self, capsys):
        capsys.readouterr()
        assert main(["status", str(self.out)]) == 0
        return capsys.readouterr().out


@pytest.fixture
def queue(tmp_path, monkeypatch):
    return Cluster(tmp_path, monkeypatch)


def tables(out):
    return [(out / name).read_bytes() for name in ("summary.csv", "scores.csv")]


def test_the_local_executor_gives_the_tables_of_a_run(queue, monkeypatch, toy_games, no_page):
    def with_toy_games(task):
        use_games(toy_games, setattr)
        cluster.api.write_page = lambda study, out, baseline: (out / "report.html").touch()
        task()

    def in_a_process_of_its_own(job):
        task = utils.DelayedSubmission.load(queue.out / f"slurm/{job}_submitted.pkl").function
        executor = submitit.LocalExecutor(queue.home / "local")
        executor.update_parameters(timeout_min=20)
        sent = executor.submit(with_toy_games, task)
        sent._process.wait()
        sent.result()

    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    cloudpickle.register_pickle_by_value(toys)  # A job cannot import them.
    queue.submit(methods=["none", "real"])
    # A new process compiles everything anew, so only a teacher and the last LTM get one.
    queue.drain(lambda job: (in_a_process_of_its_own if job in ("2", "8") else queue.start)(job))
    reference = run(queue.home / "reference", methods=["none", "real"])
    assert tables(queue.out) == tables(reference.path) and reference.summary["final"].notna().all()
    assert (queue.out / "report.html").exists()
    assert json.loads((queue.out / "manifest.json").read_text())["devices"] == ["cpu"]


def test_a_failure_holds_back_only_its_dependants_and_a_second_submit_finishes(
    queue, toy_games, no_page, capsys
):
    queue.submit(methods=["none", "real"])
    jobs = slurm.sent(queue.out)
    after = {int(job.id): list(map(int, queue.after(job.id))) for job in jobs}
    assert after == {1: [], 2: [], 3: [], 4: [], 5: [2], 6: [4, 5], 7: [2], 8: [4, 5, 7]}
    queue.submit(methods=["none", "real"])
    assert slurm.sent(queue.out) == jobs
    assert "has Slurm jobs" in refused(capsys, "run", queue.home / "toy.toml", "--out", queue.out)

    (obstacle := queue.out / "stages" / jobs[6].key).parent.mkdir()
    obstacle.touch()
    queue.drain()
    lines = queue.status(capsys).splitlines()
    states = [line.split()[0] for line in lines]
    assert states == [*["done"] * 6, "failed", "|", "|", "waiting"] and "cannot write" in lines[7]

    obstacle.unlink()
    queue.submit(methods=["none", "real"])
    assert queue.queued() == ["9", "10"] and queue.after("10") == ["9"]
    queue.drain()
    assert queue.status(capsys).count("done") == 8
    assert tables(queue.out) == tables(run(queue.home / "whole", methods=["none", "real"]).path)


def test_jobs_import_a_users_method_and_games(queue, no_page, monkeypatch, capsys):
    monkeypatch.chdir(Path(__file__).parents[1] / "docs/examples")
    code = ["--methods", "mas.py:mas", "--families", "catch.py:balls"]
    assert "GB of memory" in refused(
        capsys, "submit", "smoke", "--out", queue.out, *code, "--slurm.memory", "1M"
    )
    queue.submit(*code, regulariser={"states": 64})
    monkeypatch.chdir(queue.home)
    queue.drain()
    assert queue.status(capsys).count("done") == 7 and not queue.failed


@pytest.fixture
def warn_after(monkeypatch):
    """Slurm's warning comes in a job's nth chunk of training, and counts as its time limit."""
    real, left = driver._chunk, [0]

    def chunk(shape, *arguments):
        left[0] -= isinstance(shape.stage, PQN)
        if left[0] == 0:
            signal.raise_signal(signal.SIGUSR2)
        return real(shape, *arguments)

    monkeypatch.setattr(driver, "_chunk", chunk)
    monkeypatch.setattr(cluster, "SLACK_SECONDS", 10**6)
    return lambda n: left.__setitem__(0, n)


def test_a_stage_that_needs_six_time_limits_finishes(queue, warn_after, toy_games, no_page):
    queue.submit("--slurm.time", "5", until="teachers", tasks=["minatar/breakout"])
    exits = []
    while not exits or exits[-1]:
        warn_after(22)  # Of 128.
        exits.append(queue.start("2"))
    assert exits == [submitit.local.local.LOCAL_REQUEUE_RETURN_CODE] * 5 + [None]
    warn_after(-1)
    queue.start("1")
    whole = run(queue.home / "whole", until="teachers", tasks=["minatar/breakout"])
    assert tables(queue.out) == tables(whole.path)


@pytest.mark.parametrize(
    ("state", "code"),
    [("RUNNING", submitit.local.local.LOCAL_REQUEUE_RETURN_CODE), ("COMPLETING", 130)],
)
def test_a_preempted_job_requeues_and_a_cancelled_one_does_not(
    state, code, queue, toy_games, monkeypatch
):
    queue.submit(until="teachers")
    entry = queue.home / "queue/2"
    entry.write_text(entry.read_text().replace("PENDING", state))
    advance = driver.Driver.advance

    def terminated(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return advance(*arguments)

    monkeypatch.setattr(driver.Driver, "advance", terminated)
    assert queue.start("2") == code


def test_a_job_stops_when_a_time_limit_brings_no_progress(queue, warn_after, toy_games):
    queue.submit(until="teachers")
    warn_after(0)
    assert "no progress" in queue.start("1")


def test_a_running_stage_is_seen_without_slurm(tmp_path, toy_games, no_page, monkeypatch, capsys):
    seen, real = [], driver.Driver.advance

    def advance(self, until):
        if isinstance(self.stage, PQN) and not seen:
            main(["status", str(tmp_path)])
            seen.extend(capsys.readouterr().out.splitlines())
        return real(self, until)

    monkeypatch.setattr(driver.Driver, "advance", advance)
    run(tmp_path, until="teachers", tasks=["minatar/breakout"])
    assert [line.split()[:2] for line in seen] == [
        ["done", "random"],
        ["running", "teacher"],
        ["waiting", "ltm"],
    ]


def test_settings_and_an_odd_name_reach_the_job_script(queue):
    flags = ["--slurm.partition", "gpu", "--slurm.time", "1-12", "--slurm.gpus", "4"]
    queue.submit(*flags, "--slurm.memory", "64g", "--slurm.options", "account=a b", "exclusive")
    script = queue.script("1")
    for option in "partition=gpu", "time=2160", "gpus-per-node=4", "mem=64G", "account='a b'":
        assert f"#SBATCH --{option}\n" in script
    subprocess.run(["bash", queue.out / "slurm/1_submission.sh"], check=True)
    arguments = (queue.home / "srun.arguments").read_text().splitlines()
    assert arguments[-1] == str(queue.out / "slurm") and sys.executable in arguments


def test_without_slurm_only_a_dry_run_works(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    command = ["submit", "smoke", "--methods", "none", "--out", str(tmp_path / "run")]
    assert "Slurm is not installed" in refused(capsys, *command)
    assert main([*command, "--dry-run"]) == 0
    assert "#6  ltm minatar/space_invaders, after #4, #5" in capsys.readouterr().out
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--slurm.time", "2h"], "slurm.time must be like"),
        (["--slurm.time", "1:30"], "must exceed slurm.save_seconds"),
        (["--slurm.memory", "lots"], "slurm.memory"),
        (["--slurm.partition", "a\nrm x"], "slurm.partition"),
        (["--slurm.options", "account=a\nrm x"], "slurm.options"),
        (["--slurm.options", "dependency=afterok:1"], "which grim-jax sets"),
        (["--out", "100%j"], "cannot log"),
    ],
)
def test_what_would_spoil_the_script_is_refused(flags, cause, queue, capsys):
    assert cause in refused(capsys, "submit", "smoke", "--out", queue.out, *flags)
    assert not queue.out.exists()


@given(st.integers(0, 99), st.integers(0, 23), st.integers(0, 59))
def test_slurms_spellings_of_a_time_agree(days, hours, minutes):
    total = (days * 24 + hours) * 60 + minutes
    spellings = [f"{total}", f"{total}:00", f"{days * 24 + hours}:{minutes:02}:00"]
    spellings += [f"{days}-{hours}:{minutes}", f"{days}-{hours:02}:{minutes:02}:00"]
    assert {SlurmConfig(time=text).minutes for text in spellings} == {total}
