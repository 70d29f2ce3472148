"""Time the stages of the `paper` preset on a GPU, at 1 and 5 seeds. The table goes to results/."""

import os

import pandas as pd

from benchmarks.run import RESULTS, ours
from benchmarks.worker import turn_about

CASES = {  # Each one's kind, and its steps in a round.
    "Pong DQN": ("dqn", 400),
    "Pong LTM": ("ltm", 400),
    "Atari GAN": ("gan", 15),
    "Atari pool": ("pool", 4000),
    "Pong evaluation": ("evaluation", 3000),
}


def main() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contestants share the card.
    commands = {
        (case, seeds): ours("atari", kind, seeds, steps)
        for case, (kind, steps) in CASES.items()
        for seeds in (1, 5)
    }
    table = pd.DataFrame(turn_about(commands, rounds=3, prepare_together=True))
    names = pd.DataFrame(list(table.pop("who")), columns=["case", "seeds"])
    table = names.join(table.drop(columns="compile_seconds"))
    table.to_csv(RESULTS / "gpu.csv", index=False, float_format="%.5g")
    print(table.groupby(["case", "seeds"])["steps_per_second"].agg(["median", "min", "max"]))


if __name__ == "__main__":
    main()
