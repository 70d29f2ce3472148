"""What each method needs beside one network. Every table that compares methods shows it."""

import pandas as pd

from grim_jax.memories.rehearsal import RandomInputs
from grim_jax.results.study import Study
from grim_jax.storage.records import Kind

_KEPT = {
    Kind.GENERATOR: "a generator",
    Kind.FISHER: "a Fisher",
    Kind.REGULARISER: "a regulariser's arrays",
    Kind.RESERVOIR: "real transitions",
    Kind.MASKS: "masks and heads",
}


def needs(study: Study) -> pd.DataFrame:
    """`methods.csv`. Steps are for one seed, and are empty in a folder of format 1."""
    rows = []
    for method, entry in study.methods.items():
        words = _KEPT | ({Kind.GENERATOR: "real states"} if entry.stores_states else {})
        if entry.source == RandomInputs.source:
            del words[Kind.GENERATOR]
        kinds = [stage.kind for stage in entry.stages]
        kept = [words[kind] for kind in words if kind in kinds]
        kept += ["every game and teacher"] * (kinds.count(Kind.LTM) == 1 and len(study.tasks) > 1)
        facts = entry.stored_bytes, entry.needs_label, entry.game_steps or None, entry.borrows
        rows.append([method, " and ".join(kept) or "nothing", *facts])
    columns = ["method", "stores", "bytes", "needs_label", "game_steps", "borrows"]
    return pd.DataFrame(rows, columns=columns).astype({"game_steps": "Int64"})


def in_words(study: Study) -> pd.DataFrame:
    rows = []
    for row in needs(study).itertuples():
        steps = "-" if pd.isna(row.game_steps) else f"{row.game_steps:,}" + "+" * row.borrows
        rows.append([row.method, row.stores, "yes" if row.needs_label else "no", steps])
    return pd.DataFrame(rows, columns=["method", "stores", "needs label", "game steps"])


def beside(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    """A table that has a `method` column, with these columns after its own."""
    return table.merge(in_words(study), "left", "method")
