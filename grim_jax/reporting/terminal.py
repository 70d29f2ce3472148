"""Progress and results in a terminal, or in a log file."""

import time
from collections.abc import Sequence
from datetime import timedelta
from statistics import fmean
from typing import Self

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

from grim_jax import statistics
from grim_jax.config.schema import Config
from grim_jax.engine.driver import OnProgress, Totals
from grim_jax.execution.orders import all_orders
from grim_jax.reporting import needs, overviews
from grim_jax.results import tables
from grim_jax.results.run import Run
from grim_jax.results.study import Study
from grim_jax.spec import Spec
from grim_jax.storage.records import Record

LOG_SECONDS = 60
"""Where no bar can be drawn, a line of progress is printed this often."""


class Terminal:
    """A `Watcher` that draws a bar on standard error."""

    def __init__(self, quiet: bool, notices: Sequence[str] = ()) -> None:
        self._notices = notices
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(10),
            TextColumn("{task.fields[pace]}", markup=False),
            console=self._console,
            transient=True,
            disable=quiet or not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=None, pace="")
        self._done = self._to_train = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def planned(self, config: Config, spec: Spec, to_train: int, stored: int) -> None:
        self._to_train = to_train
        self.say(f"Games: {', '.join(config.tasks)}. Seeds: {', '.join(map(str, config.seeds))}.")
        self.say(f"Protocol: {overviews.protocol(config, spec)}")
        self.say(f"Stages: {to_train} to run, {stored} already stored.")
        for line in self._notices:
            self.say(line)
        self._bar.start()

    def activity(self, label: str, steps: int) -> OnProgress:
        label = f"[{self._done + 1}/{self._to_train}] {label}"
        self._bar.update(self._task, description=label, total=steps, completed=0, pace="compiling")
        first: tuple[float, int] | None = None
        logged, score = time.monotonic(), ""

        def update(done: int, chunk: Totals) -> None:
            nonlocal first, logged, score
            now = time.monotonic()
            if "return" in chunk and chunk["return"][1].any():
                score = f", score {chunk['return'][0].sum() / chunk['return'][1].sum():.1f}"
            if first is None:  # The first chunk's time is mostly compilation.
                first = now, done
                return
            rate = (done - first[1]) / (now - first[0])
            left = timedelta(seconds=round(max(steps - done, 0) / rate))
            pace = f"{min(done / steps, 1):.0%}, {rate:,.0f} steps/s, {left} left{score}"
            self._bar.update(self._task, completed=done, pace=pace)
            if self._bar.disable and now - logged > LOG_SECONDS:
                logged = now
                self.say(f"{label}: {pace}")

        return update

    def finished(self, label: str, records: Sequence[Record]) -> None:
        self._done += 1
        last = [{s.eval_task: s.mean_return for s in record.scores} for record in records]
        scores = [f"{t.partition('/')[2]} {fmean(s[t] for s in last):.1f}" for t in last[0]]
        facts = [*scores, f"{sum(record.seconds for record in records):.0f} s"]
        self.say(f"[{self._done}/{self._to_train}] {label}: {', '.join(facts)}")

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)


def print_summary(study: Study, baseline: str | None = None) -> None:
    """The results on standard output: a table per game, then the methods side by side."""
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = 1000  # Never cut a number short.

    def show(title: str, rows: pd.DataFrame) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for name in rows.columns:
            table.add_column(name, justify="left" if name in ("method", "measure") else "right")
        for row in rows.itertuples(index=False):
            table.add_row(*map(str, row))
        console.print(f"\n{title}", style="bold")
        console.print(table)

    results = tables.of_study(study)
    for task, rows in overviews.overview(results.summary).groupby("task", sort=False):
        show(str(task), rows.drop(columns="task"))
    console.print("Cells are the mean ± the standard deviation over seeds.")
    lines = [*overviews.notes(study), *overviews.kernel_troubles(study)]
    if len(means := statistics.aggregates(results)):
        show("over games", needs.beside(overviews.estimates(means), study))
        lines.insert(0, overviews.MEASURES_IN_WORDS)
    gaps = statistics.paired_differences(results, baseline)
    if len(gaps := gaps[gaps["task"] == statistics.ALL]):
        title = f"minus {gaps['baseline'].iloc[0]}, paired by seed"
        show(title, overviews.differences(gaps).drop(columns="game"))
    if len(orders := all_orders(study.folders[0])) > 1 and len(study.folders) == 1:
        means = statistics.over_orders(Run(study.folders[0].path))
        if len(means := means[means["measure"].isin(statistics.MEASURES)]):
            title = f"over {len(orders)} orders; the tables above are the first's"
            show(title, needs.beside(overviews.estimates(means), study))
    console.print("\n".join(["", *lines]), soft_wrap=True)
