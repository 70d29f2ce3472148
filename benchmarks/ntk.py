"""Time and peak memory of `grim_jax.ntk`, beside the product of whole Jacobians.

Each measurement has a process of its own, so that its peak memory is its own. Linux only.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import pandas as pd
from jax import Array

import grim_jax
from benchmarks.limits import product_rate
from grim_jax.policy import fresh_policy

CASES = [("atari", 512), ("mlp", 700)]
REPEATS = 2


def problem(network: str, n: int) -> tuple[Callable[..., Array], Any, Array]:
    key = jax.random.key(0)
    if network == "mlp":  # A user's network of 2.0M weights.
        model = nn.Sequential([nn.Dense(1000), nn.relu, nn.Dense(1200), nn.relu, nn.Dense(1)])
        x = jax.random.normal(key, (n, 800))
        return lambda params, x: model.apply(params, x)[:, 0], model.init(key, x), x
    config = grim_jax.preset("paper")
    policy = fresh_policy(config.ltm.network, config.spec, key)
    states = grim_jax.collect_states(policy, "atari/pong", n, 0)
    return lambda params, x: policy.apply(params, x).max(axis=-1), policy.params, states


def whole_jacobian(f: Callable[..., Array], params: Any, x: Array) -> Array:
    """The plain product at its best: `jax.jacobian` of the batch would take n times the work."""
    jacobian = jax.vmap(jax.grad(lambda params, x: f(params, x[None])[0]), (None, 0))(params, x)
    return sum(j.reshape(len(x), -1) @ j.reshape(len(x), -1).T for j in jax.tree.leaves(jacobian))


def measure(network: str, n: int, way: str) -> dict[str, Any]:
    f, params, x = problem(network, n)
    kernel = jax.jit({"ours": grim_jax.ntk, "plain": whole_jacobian}[way], static_argnums=0)
    program, seconds = kernel.lower(f, params, x).compile(), []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = program(params, x).block_until_ready()
        seconds.append(time.perf_counter() - start)
    times = {"fastest": min(seconds), "slowest": max(seconds)}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    # The kernel is symmetric, so half of its products are enough. Gradients are not counted.
    least = n * (n + 1) * sum(w.size for w in jax.tree.leaves(params)) / product_rate()
    norm = float(jnp.linalg.norm(result))
    return times | {"peak_gb": peak, "share_of_limit": least / min(seconds), "kernel_norm": norm}


def main() -> None:
    rows = []
    for network, n in CASES:
        for way in "ours", "plain":
            command = [sys.executable, "-m", __spec__.name, network, str(n), way]
            out = subprocess.check_output(command)
            rows.append({"network": network, "inputs": n, "way": way, **json.loads(out)})
            print(rows[-1], flush=True)
    pd.DataFrame(rows).to_csv(
        Path(__file__).parent / "results/ntk.csv", index=False, float_format="%.4g"
    )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
