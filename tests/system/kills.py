"""Kill a MinAtar run with SIGKILL at 20 random moments, and compare it with an undisturbed one."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

KILLS = 20
COMMAND = [sys.executable, "-m", "grim_jax", "run", "smoke", "--checkpoint-seconds", "0.2"]
COMMAND += ["--methods", "real", "repr", "grim", "--generator.steps", "200"]


def finished(out: Path) -> int:
    return len(list(out.glob("stages/*/seed-0")))


def checkpoints(out: Path) -> set[str]:
    found = out.glob("stages/*/batch-*/[0-9]*")
    return {f"{path.parents[1].name.partition('-')[0]}:{path.name}" for path in found}


def main(root: Path) -> None:
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(root / "cache"))  # For quick restarts.
    whole, killed, dice, rows = root / "whole", root / "killed", random.Random(0), []
    subprocess.run([*COMMAND, "--out", whole], check=True, capture_output=True)
    # Starting up takes longer than a stage, so kills are spread by stage and not by the clock.
    for stage in sorted(dice.choices(range(finished(whole) - 1), k=KILLS)):
        before = checkpoints(killed)
        process = subprocess.Popen([*COMMAND, "--out", killed], stderr=subprocess.DEVNULL)
        while process.poll() is None and (
            finished(killed) < stage or checkpoints(killed) <= before
        ):
            time.sleep(0.05)
        time.sleep(dice.uniform(0, 1))
        if process.poll() is not None:
            sys.exit(f"the run ended after {len(rows)} kills, with status {process.returncode}")
        process.kill()
        process.wait()
        rows.append((finished(killed), " ".join(sorted(checkpoints(killed)))))
        print(*rows[-1], flush=True)
    subprocess.run([*COMMAND, "--out", killed], check=True, capture_output=True)
    table = pd.DataFrame(rows, columns=["stages_finished", "checkpoints"])
    table.to_csv(Path(__file__).with_name("kills.csv"), index_label="kill")
    for name in "scores.csv", "training.csv":
        if (whole / name).read_bytes() != (killed / name).read_bytes():
            sys.exit(f"{name} differs")
    print(f"scores.csv and training.csv are byte-identical after {KILLS} kills")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
