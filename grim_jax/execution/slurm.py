"""Slurm's queue, and the run folder's list of the jobs that were sent to it."""

import contextlib
import io
import json
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from grim_jax.config.slurm import SlurmConfig
from grim_jax.errors import InputError, RunError
from grim_jax.files import replace_file


class Sent(NamedTuple):
    """A job: one stage, for some seeds."""

    id: str
    key: str
    seeds: list[int]

    @property
    def name(self) -> str:
        return f"grim-jax-{self.key}"

    def log(self, out: Path) -> Path:
        """It exists once the job has started."""
        return out / "slurm" / f"{self.id}_0_log.out"


def require(out: Path) -> None:
    if not shutil.which("sbatch"):
        raise InputError("Slurm is not installed here: there is no sbatch. Use grim-jax run")
    if not find_spec("submitit"):
        raise InputError("grim-jax submit needs submitit: pip install 'grim_jax[slurm]'")
    if re.search(r"[%\\\n\r]", str(out)):
        raise InputError(f"Slurm cannot log to a path with %, \\ or a line break: {str(out)!r}")


def sent(out: Path) -> list[Sent]:
    """Oldest first."""
    path = out / "slurm/jobs.json"
    try:
        jobs = [Sent(**job) for job in json.loads(path.read_text())] if path.exists() else []
        if not all(job.id.isdigit() for job in jobs):
            raise ValueError
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Delete it once its jobs have ended") from None
    return jobs


def live(out: Path) -> dict[str, str]:
    """The state of each of the folder's jobs that is still in the queue, by id."""
    jobs = {(job.id, job.name) for job in sent(out)}
    if not jobs or not shutil.which("squeue"):  # The folder may have been copied off the cluster.
        return {}
    names = ",".join({name for _, name in jobs})
    lines = _slurm("squeue", "--noheader", "--all", "--format=%i %j %T", f"--name={names}")
    rows = [line.split() for line in lines.splitlines()]
    return {number: state for number, name, state in rows if (number, name) in jobs}


def send(
    task: Callable[[], None], job: Sent, out: Path, config: SlurmConfig, after: Sequence[str]
) -> Sent:
    """Queue `task` to run once the jobs `after` have succeeded. Returns `job` with its id."""
    import submitit

    # A job ends its own requeuing, when a whole time limit brings no progress.
    executor = submitit.SlurmExecutor(out / "slurm", max_num_timeout=10**9)
    executor.update_parameters(
        **config.parameters(),
        job_name=job.name,
        dependency=":".join(["afterok", *after]) if after else None,
        stderr_to_stdout=True,
        srun_args=[f"--cpus-per-task={config.cpus}"],  # Some versions do not pass it on to srun.
    )
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # It would repeat the error.
            job = job._replace(id=executor.submit(task).job_id)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused a job: {' '.join(str(error).split())}") from None
    replace_file(out / "slurm/jobs.json", json.dumps([j._asdict() for j in [*sent(out), job]]))
    return job


def cancel(job: Sent) -> None:
    _slurm("scancel", "--quiet", job.id)


def _slurm(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout
