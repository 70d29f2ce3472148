"""The sparsity of each activation and of its slope.

Sparsity proper is a limit, as eps falls to 0 and c grows without bound. This is close to it.
"""

from pathlib import Path

import pandas as pd

import grim_jax
from grim_jax.analysis import gradient_sparsity, sparsity
from grim_jax.networks.activations import CLASSICAL

EPS, C = 1e-3, 1e4


def table() -> pd.DataFrame:
    functions = CLASSICAL | {"elephant": grim_jax.elephant}
    rows = [
        (name, sparsity(f, EPS, C), gradient_sparsity(f, EPS, C)) for name, f in functions.items()
    ]
    return pd.DataFrame(rows, columns=["activation", "function", "gradient"])


if __name__ == "__main__":
    table().to_csv(Path(__file__).with_name("sparsity.csv"), index=False, float_format="%.4f")
