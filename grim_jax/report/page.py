"""`report.html`: one page that needs no other file and no network."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from grim_jax.experiment.folder import Finished, Folder
from grim_jax.experiment.kernels import read_kernels
from grim_jax.report import figures, tables
from grim_jax.report.terminal import protocol

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
       color: #1a1a1a; background: white }
img { max-width: 100% } h2 { margin-top: 2.5rem } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 15px }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #ddd;
         white-space: nowrap }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left }
"""


def write_page(folder: Folder) -> None:
    title = escape(folder.path.resolve().name)
    body = "\n".join(_sections(folder))
    folder.write(
        "report.html",
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta name="viewport" content="width=device-width">\n<title>{title}</title>\n'
        f"<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n",
    )


def _sections(folder: Folder) -> Iterator[str]:
    stages = list(folder.finished())
    scores, training = tables.scores(stages), tables.training(stages)
    yield _text(
        f"{', then '.join(folder.tasks)}. Seeds {', '.join(map(str, folder.seeds))}, on "
        f"{', '.join(folder.manifest['devices'])}. "
        f"Protocol: {protocol(folder.method_config(next(iter(folder.methods))))}"
    )
    overview = tables.overview(tables.summary(stages, folder.tasks))
    yield f"<h2>Summary</h2>{_table(overview)}"
    yield _text(
        "Cells are the mean ± the standard deviation over seeds. “Learned” is the LTM’s score when "
        "a game’s stage ends, and “final” its score after the last game. “Retained” puts the final "
        "score on a scale from random (0) to the teacher (1); “forgetting” is the fall from "
        "learned to final on that scale."
    )
    yield from map(_text, tables.notes(folder))
    if (scores["stage"] == "ltm").any():
        yield "<h2>Each game through the sequence</h2>"
        yield _text("Lines are means. Bands run from the lowest seed to the highest.")
        yield _image(folder, "curves", figures.curves(scores), "The LTM's score on each game")
    for task in folder.tasks:
        if rows := _samples(folder, stages, task):
            yield f"<h2>States to rehearse after {escape(task)}</h2>"
            yield _text("The top row is from that game. The rest cover every game seen so far.")
            name = f"states-{folder.tasks.index(task) + 1}"
            yield _image(folder, name, figures.states(rows), "Real and generated states")
    if kernels := read_kernels(folder):
        yield "<h2>The kernel between games</h2>"
        yield _text(
            "Each cell is the cosine between the gradients of two states’ greedy Q-values, for the "
            "first seed. Where it is far from 0, an update on one state moves the other’s value."
        )
        figure = figures.kernels(kernels.matrices, kernels.tasks)
        yield _image(folder, "ntk", figure, "The cosine NTK between games")
        yield _table(tables.kernel_overview(kernels.table))
    if ((training["stage"] == "teacher") & (training["metric"] == "return")).any():
        yield "<h2>Teachers</h2>"
        yield _image(folder, "teachers", figures.teacher_curves(training), "Teachers' scores")


def _samples(folder: Folder, stages: Sequence[Finished], task: str) -> dict[str, np.ndarray]:
    rows: dict[str, np.ndarray] = {}
    for stage in stages:
        if (stage.kind, stage.task) == ("generator", task):
            samples = folder.store.samples(stage.key, stage.seed)
            rows.setdefault("the game", samples["real"])
            rows.setdefault(stage.method, samples["generated"])
    return rows


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(table: pd.DataFrame) -> str:
    return f'<div class="wide">{table.to_html(index=False, border=0, escape=True)}</div>'


def _image(folder: Folder, name: str, figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    folder.write(f"figures/{name}.png", png.getvalue())
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'
