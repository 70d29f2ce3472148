"""Point edit: fit the sine, then move one point with SGD, and see what else moves."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array

from experiments.sine.models import (
    HERE,
    SEEDS,
    STREAM,
    TUNING_SEEDS,
    Regressor,
    adam_steps,
    error,
    over_seeds,
)

KINDS = ("elephant", "elephant-narrow", "elephant-layernorm", "relu", "relu-control")
FIT_RATES, FIT_STEPS = (3e-2, 1e-2, 3e-3, 1e-3, 3e-4), 1000
X, Y, EDIT_RATE, TOLERANCE, MAX_EDIT_STEPS = 1.5, -1.5, 1e-3, 0.01, 1000
AWAY = 0.25
"""Inputs farther than this from the edited point count as away from it."""


def trial(model: Regressor, key: Array, rate: Array) -> dict[str, Array]:
    f, params = model.apply, model.init(key, STREAM)
    fitted, _ = adam_steps(f, (params, optax.adam(rate).init(params)), STREAM, rate, FIT_STEPS)

    def miss(params: Any) -> Array:
        return f(params, jnp.full((1, 1), X))[0] - Y

    def step(carry: tuple[Any, int]) -> tuple[Any, int]:
        gradient = jax.grad(lambda params: miss(params) ** 2)(carry[0])
        return jax.tree.map(lambda w, g: w - EDIT_RATE * g, carry[0], gradient), carry[1] + 1

    edited, steps = jax.lax.while_loop(
        lambda carry: (jnp.abs(miss(carry[0])) > TOLERANCE) & (carry[1] < MAX_EDIT_STEPS),
        step,
        (fitted, 0),
    )
    before, after = f(fitted, STREAM), f(edited, STREAM)
    change, away = after - before, jnp.abs(STREAM[:, 0] - X) > AWAY
    return {
        "fit_error": error(f, fitted, STREAM),
        "edit_steps": steps,
        "miss": miss(edited),
        "change_away": jnp.abs(change).mean(where=away),
        "squared_change_away": jnp.square(change).mean(where=away),
        "before": before,
        "after": after,
    }


def main() -> None:
    results, curves = [], []
    for kind in KINDS:
        trials = over_seeds(partial(trial, Regressor(kind)))
        rate = min(FIT_RATES, key=lambda rate: trials(TUNING_SEEDS, rate)["fit_error"].mean())
        found = trials(SEEDS, rate)
        first = {name: found.pop(name)[0] for name in ("before", "after")}
        curves.append(pd.DataFrame({"network": kind, "x": np.asarray(STREAM[:, 0]), **first}))
        results.append(pd.DataFrame({"network": kind, "rate": rate, "seed": SEEDS, **found}))
    pd.concat(results).to_csv(HERE / "point_edit.csv", index=False, float_format="%.4g")
    pd.concat(curves).to_csv(HERE / "point_edit_curves.csv", index=False, float_format="%.4g")
    print(pd.concat(results).drop(columns="seed").groupby("network").agg(["mean", "std"]).T)


if __name__ == "__main__":
    main()
