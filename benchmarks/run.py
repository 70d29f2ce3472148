"""Time grim_jax beside its peers, and against itself at more seeds and steps. Linux only.

Each table goes to results/. Run it while the machine is otherwise idle.
"""

import argparse
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.worker import ROOT, turn_about

RESULTS = Path(__file__).with_name("results")
PEERS = {
    "torch": [
        "torch==2.13.0",
        "stable-baselines3==2.9.2",
        "ale-py==0.12.1",
        "opencv-python-headless",
    ],
    "rejax": ["rejax==0.1.3", "jax==0.10.2", "gymnax==0.0.9"],
}
PRECISIONS = ["float32", *["bfloat16"] * ("_bf16" in Path("/proc/cpuinfo").read_text())]
"""PyTorch gets bfloat16 too, where the processor has it."""


def ours(*arguments: Any) -> list[Any]:
    return [sys.executable, "-m", "benchmarks.ours", *arguments]


def peer(home: Path, environment: str, module: str, *arguments: Any) -> list[Any]:
    folder = home / environment
    if not (folder / "installed").exists():
        venv.create(folder, with_pip=True)
        install = [folder / "bin/pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*install, *PEERS[environment]], check=True)
        (folder / "installed").touch()
    return [folder / "bin/python", "-m", f"benchmarks.peers.{module}", *arguments]


def dqn(home: Path) -> dict[str, Any]:
    """Each case's contestants and rounds. A ratio sets the first contestant over each other."""

    def beside_rejax(replay: int, peer_steps: int) -> dict[str, Any]:
        return {
            "ours": ours("rejax", "dqn", 8, 96_000, f"teacher.replay_size={replay}"),
            "rejax": peer(home, "rejax", "rejax_dqn", peer_steps, replay),
        }

    sb3 = peer(home, "torch", "sb3_dqn", 400)
    return {
        "Pong DQN": ({"ours": ours("atari", "dqn", 1, 400), "Stable-Baselines3": sb3}, 5),
        "MinAtar DQN, replay 10,000": (beside_rejax(10_000, 96_000), 3),
        # For speed alone. rejax's rate does not change as its replay fills.
        "MinAtar DQN, replay 100,000": (beside_rejax(100_000, 6400), 2),
    }


def pytorch(home: Path) -> dict[str, Any]:
    def torch(stage: str, steps: int) -> dict[str, Any]:
        return {
            f"PyTorch {precision}": peer(home, "torch", "torch_steps", stage, precision, steps)
            for precision in PRECISIONS
        }

    return {
        "Pong LTM": ({"ours": ours("atari", "ltm", 1, 300), **torch("ltm", 300)}, 5),
        "Atari GAN": ({"ours": ours("atari", "gan", 1, 1), **torch("gan", 1)}, 3),
    }


def minatar(home: Path) -> dict[str, Any]:
    learning = "teacher.learning_starts=0", "teacher.update_period=16"
    return {
        "MinAtar DQN": one_and_eight("minatar", "dqn", 1280, *learning),
        "MinAtar PQN": one_and_eight("minatar", "pqn", 8192),
        "MinAtar LTM": one_and_eight("minatar", "ltm", 3200),
        "MinAtar GAN": one_and_eight("minatar", "gan", 20),
        "MinAtar evaluation": one_and_eight("minatar", "evaluation", 25_600),
    }


def atari(home: Path) -> dict[str, Any]:
    return {
        "Pong DQN": one_and_eight("atari", "dqn", 32),
        "Pong PQN, slim": one_and_eight("slim", "pqn", 256, "teacher.rollout=8"),
        "Pong LTM": one_and_eight("atari", "ltm", 24),
        "Pong GAN, slim": one_and_eight("slim", "gan", 4),
        "Pong evaluation": one_and_eight("atari", "evaluation", 300),
    }


def one_and_eight(family: str, kind: str, steps: int, *changes: str) -> tuple[dict[str, Any], int]:
    """The ratio is the cost per seed in a batch of 8, over that of one seed alone."""
    alone, batch = (ours(family, kind, n, k * steps, *changes) for n, k in ((1, 4), (8, 1)))
    return {"1 seed": alone, "8 seeds": batch}, 3


def paper(home: Path) -> dict[str, Any]:
    """The stages of the `paper` preset that the other tables lack."""
    return {
        "Atari GAN, no feature critic": (
            {"ours": ours("atari", "gan", 1, 1, "generator.beta=0")},
            2,
        ),
        "Atari pool": ({"ours": ours("atari", "pool", 1, 250)}, 2),
    }


def tenfold(home: Path) -> dict[str, Any]:
    """The ratio is the cost per step and seed at ten times the size, over the quickstart's."""
    larger = "ltm.steps=640000", "ltm.replay_size=640000", "ltm.pool_size=300000"
    steps = {
        "as it is": ours("minatar", "ltm", 1, 64_000),
        "10 x steps, replay and pool": ours("minatar", "ltm", 1, 640_000, *larger),
    }
    batch = {f"{n} seeds": ours("minatar", "ltm", n, 1600) for n in (3, 30)}
    return {"LTM stage": (steps, 1), "LTM steps": (batch, 3)}


def overview(table: pd.DataFrame) -> pd.DataFrame:
    """Medians over rounds, with the range of the ratio, which is taken within each round."""
    leader = table.groupby(["case", "round"])["steps_per_second"].transform("first")
    table = table.assign(ratio=leader / table["steps_per_second"])
    table["share_of_limit"] = table["steps_per_second"] / table.get("limit", float("nan"))
    groups = table.drop(columns=["round", "limit"], errors="ignore").groupby(
        ["case", "who"], sort=False
    )
    return groups.median().assign(lowest=groups["ratio"].min(), highest=groups["ratio"].max())


def main() -> None:
    tables = {table.__name__: table for table in (dqn, pytorch, minatar, atari, paper, tenfold)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--peers", type=Path, default=ROOT / "runs/peers", help="Their installs.")
    arguments = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    for name in arguments.tables:
        rows = []
        for case, (commands, rounds) in tables[name](arguments.peers.resolve()).items():
            print(f"{name}: {case}", file=sys.stderr)
            rows += [{"case": case, **row} for row in turn_about(commands, rounds)]
            pd.DataFrame(rows).to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.5g")
        print(overview(pd.DataFrame(rows)).to_string(float_format="%.2f", na_rep="-"), flush=True)


if __name__ == "__main__":
    main()
