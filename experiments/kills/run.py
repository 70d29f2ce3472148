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


def on_disk(out: Path) -> set[str]:
    """Finished stages and checkpoints."""
    found = [*out.glob("stages/*/seed-0"), *out.glob("stages/*/batch-*/[0-9]*")]
    return {str(path.relative_to(out / "stages")) for path in found}


def main(root: Path) -> None:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(root / "cache")  # For quick restarts.
    whole, killed, dice, rows = root / "whole", root / "killed", random.Random(0), []
    subprocess.run([*COMMAND, "--out", whole], check=True, capture_output=True)
    for _ in range(KILLS):
        before = on_disk(killed)
        process = subprocess.Popen([*COMMAND, "--out", killed], stderr=subprocess.DEVNULL)
        while on_disk(killed) == before and process.poll() is None:  # Past starting up.
            time.sleep(0.02)
        time.sleep(dice.uniform(0, 1))
        if process.poll() is not None:
            sys.exit(f"the run ended after {len(rows)} kills, with status {process.returncode}")
        process.kill()
        process.wait()
        saved = sorted(name for name in on_disk(killed) if "batch" in name)
        rows.append((len(on_disk(killed)) - len(saved), " ".join(saved)))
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
