"""Sparse features stop forgetting in a linear model, but not in a nonlinear one.

Both models start as one function: a warp of the input that starts as the identity, Elephant bumps
that tile it, and a linear head. The linear model trains the head alone. The nonlinear one trains
the warp too, so its features are as sparse, but its gradient passes through a dense layer.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import pandas as pd
from jax import Array

import grim_jax
from experiments.sine.models import (
    HERE,
    RATES,
    SEEDS,
    STREAM,
    TEST,
    TUNING_SEEDS,
    UNIFORM,
    A,
    D,
    at,
    error,
    over_seeds,
    stream,
)

WARP = nn.Sequential([nn.Dense(32), jnp.tanh, nn.Dense(1, kernel_init=nn.initializers.zeros)])
CENTRES = jnp.linspace(-0.25, 2.25, 100)
PROBE, AWAY = 100, 0.25
"""The kernel is taken at this point of the stream, and is distant beyond this radius."""


def build(kind: str, key: Array) -> tuple[Callable[..., Array], Callable[..., Array], Any]:
    """The model, its features, and the weights that it trains."""
    body_key, head_key = jax.random.split(key)
    body, params = WARP.init(body_key, STREAM), {"head": UNIFORM(head_key, (100, 1))[:, 0]}

    def features(params: Any, x: Array) -> Array:
        return grim_jax.elephant(x + WARP.apply(params.get("body", body), x) - CENTRES, A, d=D)

    params |= {"body": body} if kind == "nonlinear" else {}
    return lambda params, x: features(params, x) @ params["head"], features, params


def final_error(kind: str, key: Array, rate: Array) -> Array:
    f, _, params = build(kind, key)
    return error(f, at(stream(f, params, rate), -1), TEST)


def measure(kind: str, key: Array, rate: Array) -> dict[str, Array]:
    f, features, params = build(kind, key)
    history, x_t = stream(f, params, rate), STREAM[PROBE - 1]
    halfway, final = at(history, PROBE // 10 - 1), at(history, -1)
    kernel = grim_jax.ntk(f, halfway, STREAM, x_t[None])[:, 0]
    properties = grim_jax.analysis.ntk_properties(f, halfway, STREAM, x_t, radius=AWAY)
    return {
        "test_error": error(f, final, TEST),
        "feature_sparsity": (features(halfway, STREAM) <= 1e-3).mean(),
        "distant_forgetting": properties.distant_forgetting,
        "kernel": kernel / properties.error_correction,
        "fit": f(final, STREAM),
    }


def main() -> None:
    results, curves = [], []
    for kind in ("linear", "nonlinear"):
        errors = over_seeds(partial(final_error, kind))
        rate = pd.Series({rate: errors(TUNING_SEEDS, rate).mean() for rate in RATES[::2]}).idxmin()
        found = over_seeds(partial(measure, kind))(SEEDS, rate)
        first = {name: found.pop(name)[0] for name in ("kernel", "fit")}
        curves.append(pd.DataFrame({"model": kind, "x": jax.device_get(STREAM[:, 0]), **first}))
        results.append(pd.DataFrame({"model": kind, "rate": rate, "seed": SEEDS, **found}))
    pd.concat(results).to_csv(HERE / "sparse_features.csv", index=False, float_format="%.4g")
    pd.concat(curves).to_csv(HERE / "sparse_features_curves.csv", index=False, float_format="%.4g")
    print(pd.concat(results).drop(columns="seed").groupby("model").agg(["mean", "std"]).T)


if __name__ == "__main__":
    main()
