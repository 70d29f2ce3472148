"""`report.html`: one page that needs no other file and no network."""

import base64
import io
from collections.abc import Iterator
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from grim_jax.execution.kernels import read_kernels
from grim_jax.report import comparisons, figures, overviews, statistics, tables
from grim_jax.report.study import Study
from grim_jax.storage.folder import replace_file

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem;
       color: #1a1a1a; background: white }
img { max-width: min(100%, 56rem) } h2 { margin-top: 2.5rem } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 15px }
th, td { padding: .25rem .6rem; text-align: left; border-bottom: 1px solid #ddd;
         white-space: nowrap }
"""
MAX_STATE_ROWS = 12


def write_page(study: Study, out: Path) -> None:
    """Write the page, and each of its figures as PNG and PDF."""
    title = escape(", ".join(folder.path.resolve().name for folder in study.folders))
    parts = [*_results(study), *_training(study), *_kernels(study)]
    body = "\n".join(part if isinstance(part, str) else _image(out, *part) for part in parts)
    replace_file(
        out / "report.html",
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta name="viewport" content="width=device-width">\n<title>{title}</title>\n'
        f"<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n",
    )


Part = str | tuple[str, str, Figure]
"""HTML, or a figure after its file's name and its description."""


def _results(study: Study) -> Iterator[Part]:
    yield _text(f"{', then '.join(study.tasks)}. Seeds {', '.join(map(str, study.seeds))}.")
    yield from map(_text, overviews.protocols(study))
    summary = tables.summary(study.finished, study.tasks)
    yield f"<h2>Summary</h2>{_table(overviews.overview(summary))}"
    yield _text(
        "Cells are the mean ± the standard deviation over seeds. “Learned” is the LTM’s score when "
        "a game’s stage ends, and “final” its score after the last game. “Retained” puts the final "
        "score on a scale from random (0) to the teacher (1); “forgetting” is the fall from "
        "learned to final on that scale."
    )
    yield from map(_text, overviews.notes(study))
    scores = tables.scores([*study.finished, *study.unfinished])
    if (scores["stage"] == "ltm").any():
        yield "<h2>Each game through the sequence</h2>"
        yield _text("Lines are means. Bands run from the lowest seed to the highest.")
        yield "curves", "The LTM's score on each game", figures.curves(scores)
    retention = tables.retention(study.finished)
    if retention["retained"].notna().any():
        yield "<h2>Retention at each task boundary</h2>"
        matrices = comparisons.retention_matrices(retention, study.tasks)
        yield "retention", "Mean retention of each game after each game", matrices
    if summary["retained"].notna().any():
        yield "<h2>Retention and forgetting over all games</h2>"
        yield _text(
            "Black lines are interquartile means over seeds and games. Bars are 95% bootstrap "
            f"intervals over seeds; with fewer than {statistics.MIN_SEEDS} seeds, dots show each."
        )
        yield "aggregates", "Interquartile means", comparisons.aggregates(summary, study.tasks[-1])
        if len(differences := overviews.differences(summary)):
            yield "<h2>Paired differences</h2>"
            yield _text("In retention, averaged over games, on the seeds that both methods have.")
            yield _table(differences)
    if len(students := overviews.students(study)):
        yield "<h2>From scratch</h2>"
        yield _text("A fresh network, taught from each generator’s states alone.")
        yield "scratch", "The students' scores", figures.students(scores)
        yield _table(students)
    yield f"<h2>Cost per seed</h2>{_table(overviews.costs(study))}"
    yield _text("Seconds include compiling, and count a shared stage under each of its methods.")


def _training(study: Study) -> Iterator[Part]:
    for i, task in enumerate(study.tasks):
        if rows := _samples(study, task):
            yield f"<h2>States to rehearse after {escape(task)}</h2>"
            yield _text("The top row is from that game. The rest cover every game seen so far.")
            yield f"states-{i + 1}", "Real and generated states", figures.states(rows)
    training = tables.training([*study.finished, *study.unfinished])
    if ((training["stage"] == "teacher") & (training["metric"] == "return")).any():
        yield "<h2>Teachers</h2>"
        yield "teachers", "Teachers' training scores", figures.teacher_curves(training)
    if (training["metric"] != "return").any():
        yield "<h2>Losses</h2>"
        yield "losses", "Losses of each stage", figures.losses(training)


def _kernels(study: Study) -> Iterator[Part]:
    for i, folder in enumerate(study.folders):
        if kernels := read_kernels(folder):
            where = f", in {escape(folder.path.resolve().name)}" * (len(study.folders) > 1)
            yield f"<h2>The kernel between games{where}</h2>"
            yield _text(
                "Each cell is the cosine between the gradients of two states’ greedy Q-values, for "
                "the first seed. Where it is far from 0, an update on one state moves the other."
            )
            figure = figures.kernels(kernels.matrices, kernels.tasks)
            yield f"ntk-{i + 1}" if where else "ntk", "The cosine NTK between games", figure
            yield _table(overviews.kernel_overview(kernels.table))


def _samples(study: Study, task: str) -> dict[str, np.ndarray]:
    rows: dict[str, np.ndarray] = {}
    shown = set()
    for stage in study.finished:
        if (stage.kind, stage.task) == ("generator", task) and stage.key not in shown:
            store = next(f.store for f in study.folders if f.store.has(stage.key, stage.seed))
            if len(rows) < MAX_STATE_ROWS and (samples := store.samples(stage.key, stage.seed)):
                rows.setdefault("the game", samples["real"])
                rows[stage.method] = samples["generated"]
                shown.add(stage.key)
    return rows


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(table: pd.DataFrame) -> str:
    html = table.to_html(index=False, border=0, escape=True, justify="left")
    return f'<div class="wide">{html}</div>'


def _image(out: Path, name: str, description: str, figure: Figure) -> str:
    for kind in "pdf", "png":
        file = io.BytesIO()
        figure.savefig(file, format=kind, dpi=150)
        figure.set_layout_engine("none")  # Laying out is most of the time, and once is enough.
        replace_file(out / "figures" / f"{name}.{kind}", file.getvalue())
    data, width = base64.b64encode(file.getvalue()).decode(), round(105 * figure.get_figwidth())
    return f'<img alt="{escape(description)}" width="{width}" src="data:image/png;base64,{data}">'
