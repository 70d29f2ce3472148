"""`summary.tex`: the summary as a table for a paper. It needs the booktabs package."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from grim_jax import statistics
from grim_jax.envs.tasks import game_of
from grim_jax.files import replace_file
from grim_jax.reporting import needs, overviews
from grim_jax.results import tables
from grim_jax.results.study import Study

_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_ESCAPES = {sign: rf"\text{word}{{}}" for sign, word in (_WORDS | {"|": "bar"}).items()}
_ESCAPES |= {sign: "\\" + sign for sign in "&%$#_{}"} | {"±": r"$\pm$"}


def write_latex(orders: Sequence[Study], out: Path) -> Path:
    """A column for each method. Its rows are each game's `retained`, the measures and its needs."""
    each = [tables.of_study(order) for order in orders]
    if len(each) > 1:
        means, over = statistics.over_orders(each), "orders and seeds"
    else:
        means, over = statistics.measures(each[0]).query("task == 'all'"), "seeds"
    games = overviews.overview(pd.concat([t.summary for t in each]))
    games = games.pivot(index="task", columns="method", values="retained")
    blocks = [games.reindex(each[0].tasks).rename(index=game_of)]
    for table in overviews.estimates(means), needs.in_words(orders[0]):
        blocks += [table.set_index("method").T] if len(table) else []
    methods = list(orders[0].methods)
    lines = [
        f"% Games: the share of the teacher's skill at the end, with its deviation over {over}.",
        "% Measures: the mean, with its 95% interval if there are enough runs. Needs booktabs.",
        rf"\begin{{tabular}}{{l{'r' * len(methods)}}}",
        r"\toprule",
        _row("", [text(name) for name in methods]),
    ]
    for block in blocks:
        rows = block.reindex(columns=methods).fillna("-").iterrows()
        lines += [r"\midrule", *(_row(str(name), [_number(x) for x in row]) for name, row in rows)]
    replace_file(out / "summary.tex", "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]))
    return out / "summary.tex"


def text(words: str) -> str:
    """LaTeX that prints these characters, and does nothing else."""
    escaped = " ".join(words.split()).translate(str.maketrans(_ESCAPES))
    return re.sub(r"-(?=-)", "-{}", escaped)


def _number(cell: object) -> str:
    return "--" if cell == "-" else re.sub(r"-(?=\d)", "$-$", text(str(cell)))


def _row(name: str, cells: Sequence[str]) -> str:
    """The braces keep a name that starts with [ or * from becoming an option of the line break."""
    return " & ".join([f"{{{text(name)}}}", *cells]) + r" \\"
