"""Does an Elephant LTM forget less, and if not, which layer is to blame?

Usage: python -m experiments.elephant_ltm.run OUT [NETWORK ...]. Repeating the command goes on.
"""

import sys
from collections.abc import Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

import pandas as pd

import grim_jax
from experiments.elephant_ltm.layers import by_layer
from experiments.elephant_ltm.throughout import Throughout
from experiments.tuning import Point, climb, label, remembered
from grim_jax.engine.compiling import keep_freed_memory, keep_programs

HERE = Path(__file__).parent
SEEDS, TUNING_SEEDS, BASES = range(10), (102, 103), ("none", "repr")
CONFIG = grim_jax.preset(
    "minatar", ltm={"eval_period": 1_000_000, "network.layer_norm": "none"}, eval={"episodes": 128}
)
RATE = {"rate": (6e-3, 2)}
LADDERS = {
    "relu": RATE,
    "control": RATE | {"spread": (0.4, 5)},
    "elephant": RATE | {"a": (0.2, 3)},
    "throughout": RATE | {"a": (0.2, 3), "convolution_a": (0.2, 3)},
}
NARROW = {"a": 0.067, "convolution_a": 0.067}
"""The search may choose wide bumps, which are not sparse. So these widths are reported too."""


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


def trained(out: Path, seeds: Sequence[int], name: str, code: grim_jax.Method) -> grim_jax.Run:
    return grim_jax.run(CONFIG.override(seeds=seeds, methods=[name]), out, methods={name: code})


def trial(out: Path, base: str, network: str, point: Point) -> float:
    name, code = label(f"{base}-{network}", point), method(base, network, **point)

    def summary() -> pd.DataFrame:
        return rows_of(trained(out / "tuning", TUNING_SEEDS, name, code), name)

    return remembered(HERE / "tuning.csv", name, summary)["retained"].mean()


def report(out: Path, base: str, network: str, point: Point) -> None:
    name, code = label(f"{base}-{network}", point), method(base, network, **point)
    run = cache(partial(trained, out / "run", SEEDS, name, code))
    remembered(HERE / "summary.csv", name, lambda: rows_of(run(), name))
    if base == "none":
        remembered(HERE / "layers.csv", name, lambda: by_layer(run(), name, code).round(4))


def rows_of(run: grim_jax.Run, name: str) -> pd.DataFrame:
    return run.summary.query("method == @name").drop(columns="method").round(3)


def main(out: Path, networks: list[str]) -> None:
    keep_freed_memory()
    keep_programs()
    for base, network in product(BASES, networks):
        best = climb(partial(trial, out, base, network), LADDERS[network])
        report(out, base, network, best)
        if base == "none":
            report(out, base, network, {k: NARROW.get(k, value) for k, value in best.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(LADDERS))
