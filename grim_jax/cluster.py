"""Send a run's stages to Slurm, a job each, and do one such job."""

import signal
import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grim_jax import api
from grim_jax.config.schema import Config
from grim_jax.engine.compiling import keep_freed_memory, pinned
from grim_jax.engine.devices import layout, split_cpu
from grim_jax.errors import InputError, RunError
from grim_jax.execution import slurm
from grim_jax.execution.growth import describe
from grim_jax.execution.runner import Prepared, prepare, train_batch
from grim_jax.execution.schedule import Batch, missing
from grim_jax.pipeline.footprint import require_memory
from grim_jax.pipeline.user_code import References
from grim_jax.reporting.terminal import Terminal
from grim_jax.results import tables
from grim_jax.results.study import study
from grim_jax.storage.checkpoints import unfinished
from grim_jax.storage.folder import Folder
from grim_jax.storage.locks import locked

SLACK_SECONDS = 120
"""Slurm's warning may come a minute early, and a job takes a while to start."""


def submit(
    config: Config,
    out: Path,
    code: References,
    flags: Collection[str],
    dry_run: bool,
    say: Callable[[str], None],
) -> None:
    """Queue what the folder lacks and no job is working on."""
    if config.orders > 1:
        raise InputError("submit takes one order. Submit each as its own run, with --tasks")
    out = out.absolute()
    config.slurm.parameters()
    if not dry_run:
        slurm.require(out)
    own, c = code.load(), config.slurm
    run = prepare(config, out, own, flags)
    if c.memory_bytes and not c.gpus:
        run.require_room(c.memory_bytes)
    for line in run.notices:
        say(line)
    asks = [f"{c.minutes} minutes", f"{c.cpus} cores", f"{c.gpus} GPUs", c.memory, c.partition]
    say(f"Each job asks for {', '.join(filter(None, [*asks, *c.options]))}.")
    if dry_run:
        _queue(run, say, send=None)
        return

    def send(job: slurm.Sent, after: Sequence[str]) -> slurm.Sent:
        return slurm.send(StageJob(run.config, out, code, job.key, job.seeds), job, out, c, after)

    with locked(out, patience=30):  # A job holds the lock while it writes the tables.
        run = prepare(config, out, code.load())  # Afresh, as each job will see the code.
        describe(run.folder, *run.whole)
        if run.work():
            _queue(run, say, send)
        else:
            api.write_report(study([run.folder]), out)
            say(f"Every stage is done. Report: {out / 'report.html'}")


def _queue(
    run: Prepared,
    say: Callable[[str], None],
    send: Callable[[slurm.Sent, Sequence[str]], slurm.Sent] | None,
) -> None:
    """Parents go first, so that a job can name the jobs that it waits for."""
    out, store = run.folder.path, run.folder.store
    live = slurm.live(out)
    queued = [job for job in slurm.sent(out) if job.id in live]
    jobs: list[slurm.Sent] = []
    for node, label in run.stages:
        parents = {parent.key for parent in node.parents.values()}
        for job in (job for job in queued if job.key == node.key):
            anew = [j for j in jobs if j.key in parents and j not in queued]
            if not any(set(j.seeds) & set(job.seeds) for j in anew):
                jobs.append(job)
                say(f"{job.id}  {label}, already in the queue")
            elif send:  # It waits for a job that has failed.
                slurm.cancel(job)
        taken = {seed for job in jobs if job.key == node.key for seed in job.seeds}
        if seeds := [s for s in run.config.seeds if s not in taken and not store.has(node.key, s)]:
            after = [job.id for job in jobs if job.key in (*parents, node.key)]
            job = slurm.Sent(f"#{len(jobs) + 1}", node.key, seeds)
            jobs.append(send(job, after) if send else job)
            say(f"{jobs[-1].id}  {label}" + f", after {', '.join(after)}" * bool(after))
    if not jobs:
        say("Every stage is done.")


@dataclass(frozen=True)
class StageJob:
    """What submitit calls on a compute node."""

    config: Config
    out: Path
    code: References
    key: str
    seeds: list[int]

    def __call__(self) -> None:
        """submitit would requeue as soon as it is signalled, so its handler waits for our save."""
        from submitit import JobEnvironment

        warning, warned = JobEnvironment._usr_sig(), []

        def stop(*_: object) -> None:
            warned.append(time.monotonic())
            signal.raise_signal(signal.SIGTERM)

        started, before = time.monotonic(), self._progress()
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            requeue: Any = signal.signal(warning, stop)
            self._work()
        except (InputError, RunError, OSError) as error:
            sys.exit(f"grim-jax: {error}")
        except KeyboardInterrupt:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            print("grim-jax: stopped, with its progress saved.", file=sys.stderr)
            c = self.config.slurm
            if warned:
                timed_out = warned[0] - started > 60 * c.minutes - c.save_seconds - SLACK_SECONDS
                if timed_out and self._progress() == before:
                    sys.exit("grim-jax: a whole time limit brought no progress. Raise slurm.time")
            # A job that is still running is in a pre-emption's grace time, where an exit is final.
            elif slurm.live(self.out).get(JobEnvironment().job_id) != "RUNNING":
                sys.exit(130)  # It was cancelled, or Slurm has requeued it.
            requeue(warning, None)

    def checkpoint(self) -> object:
        """What submitit is to requeue: the same job, which finds its progress in the folder."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

    @pinned()
    def _work(self) -> None:
        keep_freed_memory()
        split_cpu(len(self.config.seeds))
        own = self.code.load()
        with locked(self.out, patience=-1):
            run = prepare(self.config, self.out, own)
        store = run.folder.store
        if not (stage := [(node, label) for node, label in run.stages if node.key == self.key]):
            raise InputError("your code, or a teacher's file, has changed since this was submitted")
        with locked(store.path(self.key), patience=60), Terminal(quiet=False) as terminal:
            store.tidy(self.key)
            work = missing(store, stage, self.seeds)
            terminal.planned(run.config, run.spec, len(work), 0)
            for batch in work:
                require_memory(batch.node, len(batch.seeds), batch.resuming)
                train_batch(run.folder, batch, terminal)
        self._write_results(run, work)

    def _write_results(self, run: Prepared, done: Sequence[Batch]) -> None:
        """The last job to finish also writes the report."""
        with locked(self.out, patience=-1):
            folder = Folder.open(self.out)
            for batch in done:
                folder.note_devices(layout(len(batch.seeds)).mesh.devices)
            folder.save_manifest()
            write = tables.write_tables if run.work() else api.write_report
            if not folder.lost():  # Deleted stages are being trained again: the old tables wait.
                write(study([folder]), self.out)

    def _progress(self) -> object:
        store = Folder.open(self.out).store
        saved = [(s.seeds, s.progress["iteration"]) for s in unfinished(store.path(self.key))]
        return saved, [store.has(self.key, seed) for seed in self.seeds]
