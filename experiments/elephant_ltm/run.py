"""Does an Elephant LTM forget less, and if not, which layer is to blame?

Usage: python -m experiments.elephant_ltm.run OUT. Repeating the command goes on.
"""

import shutil
import sys
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

import grim_jax
from experiments.elephant_ltm.layers import by_layer
from experiments.elephant_ltm.throughout import Throughout
from experiments.tuning import Point, climb, label

HERE = Path(__file__).parent
SEEDS, TUNING_SEEDS, BASES = range(10), (102, 103), ("none", "repr")
CONFIG = grim_jax.preset(
    "quickstart",
    teacher={"steps": 358_400, "window": 35_840},
    ltm={"window": 64_000, "eval_period": 64_000, "network.layer_norm": "none"},
)
RATE = {"rate": (6e-3, 2)}
LADDERS = {
    "relu": RATE,
    "control": RATE | {"spread": (0.4, 5)},
    "elephant": RATE | {"a": (0.2, 3)},
    "throughout": RATE | {"a": (0.2, 3), "convolution_a": (0.2, 3)},
}


def method(base: str, network: str, rate: float, **shape: float) -> grim_jax.Method:
    layers, own = {}, None
    if network == "control":
        layers = {"layer_norm": "dense", "spaced_biases": True, "bias_spread": shape["spread"]}
    if network == "elephant":
        layers = {"activation": "elephant", "elephant_a": shape["a"], "bias_spread": 0.4}
    if network == "throughout":
        own = grim_jax.FlaxNetwork(Throughout(**shape))
    settings = {"ltm": {"learning_rate": rate, "network": layers}}
    return grim_jax.Method(base=base, network=own, settings=settings)


def main(out: Path) -> None:
    trials, chosen = [], {}

    def trial(base: str, network: str, point: Point) -> float:
        name = label(f"{base}-{network}", point)
        config = CONFIG.override(seeds=TUNING_SEEDS, methods=[name])
        run = grim_jax.run(config, out / "tuning", methods={name: method(base, network, **point)})
        trials.append(run.summary.query("method == @name"))
        return trials[-1]["retained"].mean()

    for base, network in product(BASES, LADDERS):
        best = climb(partial(trial, base, network), LADDERS[network])
        chosen[label(f"{base}-{network}", best)] = method(base, network, **best)
    pd.concat(trials).round(3).to_csv(HERE / "tuning.csv", index=False)
    run = grim_jax.run(
        CONFIG.override(seeds=SEEDS, methods=list(chosen)), out / "run", methods=chosen
    )
    shutil.copy(run.path / "summary.csv", HERE)
    forgetful = {name: code for name, code in chosen.items() if code.base == "none"}
    by_layer(run, forgetful).round(4).to_csv(HERE / "layers.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
