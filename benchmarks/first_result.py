"""The time of whole commands: the quickstart beside the released one, and a repeated `smoke`."""

import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import matplotlib
import pandas as pd

from benchmarks.run import RESULTS
from benchmarks.worker import ROOT

RELEASED = "8d81da2"


def timed(source: Path, preset: str, home: Path) -> float:
    """`grim-jax run` from that source tree, into a new folder. Programs are kept under `home`."""
    out = Path(tempfile.mkdtemp(dir=home))
    environment = {**os.environ, "XDG_CACHE_HOME": str(home)}
    environment["MPLCONFIGDIR"] = matplotlib.get_cachedir()  # Its list of fonts stays warm.
    command = [sys.executable, "-m", "grim_jax", "run", preset, "--out", out]
    start = time.perf_counter()
    subprocess.run(command, cwd=source, env=environment, check=True)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        old, cold, repeated = (Path(folder, name) for name in ("old", "cold", "repeated"))
        for path in old, cold, repeated:
            path.mkdir()
        subprocess.run(["git", "archive", "-o", old / "source.tar", RELEASED], cwd=ROOT, check=True)
        with tarfile.open(old / "source.tar") as archive:
            archive.extractall(old, filter="data")
        turns = [
            ("quickstart", RELEASED, old, old),
            ("quickstart", "ours", ROOT, cold),
            ("smoke", "first", ROOT, repeated),
            ("smoke", "again", ROOT, repeated),
        ]
        rows = [
            {"preset": p, "who": who, "seconds": timed(src, p, home)} for p, who, src, home in turns
        ]
    table = pd.DataFrame(rows)
    table["ratio"] = table["seconds"] / table.groupby("preset")["seconds"].transform("first")
    table.to_csv(RESULTS / "first_result.csv", index=False, float_format="%.3g")
    print(table.to_string(index=False, float_format="%.2f"))


if __name__ == "__main__":
    main()
