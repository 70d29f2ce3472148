"""`report.html`, one page that needs no other file and no network, and the tables beside it."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from grim_jax import figures, statistics
from grim_jax.errors import InputError
from grim_jax.execution.kernels import read_kernels
from grim_jax.figures.comparisons import draw_aggregates
from grim_jax.figures.pictures import draw_kernels, draw_states, samples
from grim_jax.files import replace_file
from grim_jax.reporting import needs, overviews
from grim_jax.results import tables as measured
from grim_jax.results.study import Study
from grim_jax.results.tables import Tables, write_csv

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem;
       color: #1a1a1a; background: white }
img { max-width: 100%; margin: 1rem 0 } h2 { margin-top: 2.5rem } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: .25rem .5rem; text-align: left; border-bottom: 1px solid #ddd;
         white-space: nowrap }
"""

Part = str | tuple[str, str, Figure]
"""HTML, or a figure after its file's name and its description."""


def write_statistics(study: Study, out: Path, baseline: str | None = None) -> None:
    """The numbers of every figure."""
    tables = measured.of_study(study, in_progress=True)
    found = {
        "differences": statistics.paired_differences(tables, baseline),
        "aggregates": statistics.aggregates(tables),
        "measures": statistics.measures(tables),
        "methods": needs.needs(study),
        "retention": statistics.retention_matrix(tables),
        "curves": statistics.curves(tables),
        "training_curves": statistics.training_curves(tables),
    }
    for name, table in (
        found | ({"sweep": statistics.sweep(tables)} if tables.sweeps else {})
    ).items():
        write_csv(out / f"{name}.csv", table)


def write_page(study: Study, out: Path, baseline: str | None = None) -> None:
    """Write the page, and each of its figures as PNG and PDF."""
    tables = measured.of_study(study, in_progress=True)
    parts = [
        _text(f"{', then '.join(study.tasks)}. Seeds {', '.join(map(str, study.seeds))}."),
        *map(_text, [*overviews.protocols(study), *overviews.notes(study)]),
        *comparisons(tables, baseline, study),
        *_games(tables),
        f"<h2>Memory and time</h2>{_table(overviews.costs(study))}",
        _text(
            "Bytes are what crosses from one game to the next beside the LTM. Seconds are per "
            "seed, compiling included, and a shared stage counts for each method. Game steps are "
            "all that one seed's training plays, its teachers' included."
        ),
        *_states(study),
        *_training(tables),
        *_kernels(study),
    ]
    _write(", ".join(folder.path.resolve().name for folder in study.folders), parts, out)


def write_orders(orders: Sequence[Study], out: Path) -> None:
    """The tables and page of several orders of the same games."""
    each = [measured.of_study(order) for order in orders]
    summaries = {number: tables.summary for number, tables in enumerate(each, 1)}
    write_csv(out / "summary.csv", pd.concat(summaries, names=["order"]).reset_index(0))
    write_csv(out / "measures.csv", means := statistics.over_orders(each))
    parts: list[Part] = [
        _text(f"Order {i}: {', then '.join(order.tasks)}.") for i, order in enumerate(orders, 1)
    ]
    parts += map(_text, [*overviews.protocols(orders[0]), overviews.MEASURES_IN_WORDS])
    if len(main := means[means["measure"].isin(statistics.MEASURES)]):
        parts += [
            _table(needs.beside(overviews.estimates(main), orders[0])),
            ("aggregates", "Each method over orders and seeds", draw_aggregates(main)),
            _text("A line is the mean. A bar is its 95% interval, over both orders and seeds."),
            f"<h2>Other measures</h2>{_table(overviews.others(means))}",
        ]
    _write(f"{orders[0].folders[0].path.resolve().name}, over {len(orders)} orders", parts, out)


def _write(name: str, parts: Sequence[Part], out: Path) -> None:
    title = escape(name)
    body = "\n".join(part if isinstance(part, str) else _image(out, *part) for part in parts)
    replace_file(
        out / "report.html",
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta name="viewport" content="width=device-width">\n<title>{title}</title>\n'
        f"<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n",
    )


def comparisons(tables: Tables, baseline: str | None, study: Study | None = None) -> Iterator[Part]:
    if not len(means := statistics.aggregates(tables)):
        return
    yield "<h2>Retention and learning</h2>"
    yield _text(overviews.MEASURES_IN_WORDS)
    table = overviews.estimates(means)
    yield _table(needs.beside(table, study) if study else table)
    yield "aggregates", "Each method's retention and learning", figures.aggregates(tables)
    yield _text(
        f"A line is the mean, and a bar its 95% interval. With under {statistics.MIN_SEEDS} seeds "
        "an interval would be too narrow, so each seed is a dot."
    )
    if len(others := overviews.others(statistics.measures(tables).query("task == 'all'"))):
        yield f"<details><summary>Other measures</summary>{_table(others)}</details>"
    if len(gaps := statistics.paired_differences(tables, baseline)):
        yield f"<h2>Differences from {escape(gaps['baseline'].iloc[0])}</h2>"
        yield _text(
            "Each is paired by seed, on the seeds and games that both methods have. "
            "grim-jax report --baseline chooses the method to compare with."
        )
        yield "differences", "Paired differences", figures.differences(tables, baseline=baseline)
        overall = gaps["task"] == statistics.ALL
        yield _table(overviews.differences(gaps[overall]).drop(columns="game"))
        each = _table(overviews.differences(gaps[~overall]).drop(columns="games"))
        opened = " open" * bool((~overall).sum() <= 20)
        yield f"<details{opened}><summary>For each game</summary>{each}</details>"
    if (points := statistics.sweep(tables))["seeds"].any():
        yield f"<h2>The sweep</h2>{_table(overviews.sweep(points))}"
        yield _text("Points are compared on the seeds and games that all of them have.")
        yield "sweep", "The result against the swept setting", figures.sweep(tables)


def _games(tables: Tables) -> Iterator[Part]:
    if (tables.scores["stage"] == "ltm").any():
        yield "<h2>Each game through the sequence</h2>"
        yield _text(
            "The game being learnt is named above. Lines are means, and bands run from the lowest "
            "seed to the highest. A diamond marks the step whose weights were kept."
        )
        yield "curves", "The LTM's score on each game", figures.curves(tables)
    if len(statistics.retention_matrix(tables)):
        yield "retention", "Each game's retention after each game", figures.retention_matrix(tables)
    yield f"<h2>Each game's scores</h2>{_table(overviews.overview(tables.summary))}"
    yield _text(
        "Cells are the mean ± the standard deviation over seeds. “Learned” is the LTM’s score when "
        "a game’s stage ends, and “final” its score after the last game. “Retained” puts the final "
        "score on a scale from random (0) to the teacher (1); “forgetting” is the fall from "
        "learned to final on that scale."
    )
    if len(students := overviews.students(tables)):
        yield f"<h2>From scratch</h2>{_table(students)}"
        yield _text("A fresh network is taught from each generator’s states alone, then plays.")
        yield "students", "The students' scores", figures.students(tables)


def _states(study: Study) -> Iterator[Part]:
    for i, task in enumerate(study.turns):
        try:
            rows = samples(study, task)
        except InputError as error:
            yield _text(str(error))
            continue
        if rows:
            yield f"<h2>States to rehearse after {escape(task)}</h2>"
            yield _text("The top row is from that game. The rest cover every game seen so far.")
            yield f"states-{i + 1}", "Real and generated states", draw_states(rows, study.spec)


def _training(tables: Tables) -> Iterator[Part]:
    stage, metric = tables.training["stage"], tables.training["metric"]
    if ((stage == "teacher") & (metric == "return")).any():
        yield "<h2>Teachers</h2>"
        yield "teachers", "Teachers' training scores", figures.teachers(tables)
    if (metric != "return").any():
        yield "<h2>Losses</h2>"
        yield _text(
            "The LTM’s loss is alpha x distillation + (1 - alpha) x rehearsal, plus any penalty. "
            "Stages from before those terms were logged leave them blank."
        )
        yield "losses", "Losses of each stage", figures.losses(tables)


def _kernels(study: Study) -> Iterator[Part]:
    for i, folder in enumerate(study.folders):
        try:
            kernels = read_kernels(folder)
        except InputError as error:
            yield _text(overviews.kernel_damage(error))
            continue
        if kernels:
            where = f", in {escape(folder.path.resolve().name)}" * (len(study.folders) > 1)
            yield f"<h2>The kernel between games{where}</h2>"
            yield _text(
                "Each cell is the cosine between the gradients of two states’ greedy Q-values, for "
                "the first seed. Where it is far from 0, an update on one state moves the other."
            )
            name = f"ntk-{i + 1}" if where else "ntk"
            yield name, "The cosine NTK between games", draw_kernels(kernels)
            yield _table(overviews.kernel_overview(kernels.table))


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
