"""Streaming sine: one pass over sin(pi x), in order, with the kernel as it trains."""

from functools import partial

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
    Regressor,
    at,
    error,
    over_seeds,
    stream,
)

KINDS = ("elephant", "elephant-layernorm", "relu", "relu-control", "tanh", "sigmoid", "elu")
DRAWN, SEEN = ("elephant", "relu"), (50, 100, 150, 200)


def trial(model: Regressor, key: Array, rate: Array) -> Array:
    return error(model.apply, at(stream(model.apply, model.init(key, STREAM), rate), -1), TEST)


def snapshots(model: Regressor, rate: float) -> pd.DataFrame:
    """The first seed's fit, and its kernel at the newest point, part-way through the stream."""
    params = model.init(jax.random.key(SEEDS[0]), STREAM)
    history, frames = jax.jit(partial(stream, model.apply))(params, rate), []
    for seen in SEEN:
        params, x_t = at(history, seen // 10 - 1), STREAM[seen - 1 : seen]
        kernel = grim_jax.ntk(model.apply, params, jnp.concatenate([STREAM, x_t]), x_t)[:, 0]
        columns = {
            "x": STREAM[:, 0],
            "fit": model.apply(params, STREAM),
            "kernel": kernel[:-1] / kernel[-1],
        }
        frames.append(
            pd.DataFrame({"network": model.kind, "seen": seen, **jax.device_get(columns)})
        )
    return pd.concat(frames)


def main() -> None:
    tuning, results, pictures = [], [], []
    for kind in KINDS:
        errors = over_seeds(partial(trial, Regressor(kind)))
        means = pd.Series({rate: errors(TUNING_SEEDS, rate).mean() for rate in RATES})
        best = means.idxmin()
        tuning += [(kind, rate, mean) for rate, mean in means.items()]
        results += [(kind, best, *pair) for pair in zip(SEEDS, errors(SEEDS, best), strict=True)]
        if kind in DRAWN:
            pictures.append(snapshots(Regressor(kind), best))
    tables = {
        "streaming_tuning": pd.DataFrame(tuning, columns=["network", "rate", "test_error"]),
        "streaming": pd.DataFrame(results, columns=["network", "rate", "seed", "test_error"]),
        "streaming_snapshots": pd.concat(pictures),
    }
    for name, table in tables.items():
        table.to_csv(HERE / f"{name}.csv", index=False, float_format="%.4g")
    print(tables["streaming"].groupby(["network", "rate"])["test_error"].agg(["mean", "std"]))


if __name__ == "__main__":
    main()
