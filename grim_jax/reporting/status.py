"""Where each stage of a run stands."""

from collections.abc import Iterator, Mapping

from grim_jax.execution import slurm
from grim_jax.execution.schedule import labelled
from grim_jax.storage.checkpoints import unfinished
from grim_jax.storage.folder import Folder
from grim_jax.storage.locks import is_locked

LAST_LINES = 8


def stage_lines(folder: Folder) -> Iterator[str]:
    """A line per stage. Under a failed one come the last lines of its job's log."""
    live, sent = slurm.live(folder.path), slurm.sent(folder.path)
    for stage, label in labelled({name: entry.stages for name, entry in folder.methods.items()}):
        lacking = {seed for seed in folder.seeds if not folder.store.has(stage.key, seed)}
        newest = {seed: job for job in sent if job.key == stage.key for seed in job.seeds}
        jobs = list({job.id: job for seed, job in newest.items() if seed in lacking}.values())
        failed = [job for job in jobs if job.id not in live and job.log(folder.path).exists()]
        if not lacking:
            state = "done"
        elif is_locked(folder.store.path(stage.key)) or _running(jobs, live):
            state = "running"
        else:
            state = "failed" if failed or folder.store.divergence(stage.key) else "waiting"
        facts = [f"job {job.id}" for job in jobs if job.id in live or job in failed]
        if 0 < len(lacking) < len(folder.seeds):
            facts.append(f"{len(folder.seeds) - len(lacking)} of {len(folder.seeds)} seeds done")
        for saved in unfinished(folder.store.path(stage.key)):
            facts.append(f"{saved.seconds:,.0f} s saved")
        yield f"{state:8} {label}" + f": {', '.join(facts)}" * bool(facts)
        if state == "failed" and not failed:
            yield f"{'':8}   | {folder.store.divergence(stage.key)}"
        for job in failed * (state == "failed"):
            lines = job.log(folder.path).read_text(errors="replace").splitlines()
            for line in [*lines[-LAST_LINES:], f"(from {job.log(folder.path)})"]:
                yield f"{'':8}   | " + "".join(c if c.isprintable() else " " for c in line)


def _running(jobs: list[slurm.Sent], live: Mapping[str, str]) -> bool:
    return any(live.get(job.id) == "RUNNING" for job in jobs)
