"""Time and peak memory of `grim_jax.ntk`, beside the released one and neural-tangents.

Each measurement has a process of its own, so that its peak memory is its own. That process may
have another JAX and no grim_jax, so imports of anything else are local. Linux only.
"""

import argparse
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import jax
import numpy as np
from jax import Array

ROOT = Path(__file__).parents[1]
RELEASED = "8d81da2"
PEERS = {
    "neural-tangents, structured": ["jax[cpu]==0.4.25", "numpy<2", "scipy<1.13"],
    "neural-tangents, contraction": ["jax==0.5.3"],
}
"""Each of its ways has the newest JAX that it runs on. From JAX 0.6 it does not import."""
PEERS_PYTHON = "python3.11"
"""Those versions of JAX have no build for ours."""

REPEATS = {"released": 2, "ours": 4, **dict(zip(PEERS, (2, 1), strict=True))}
CASES = [("dense", 700, REPEATS), ("pong", 512, REPEATS), ("pong", 4096, {"ours": 1})]


def dense(params: Any, x: Array) -> Array:
    """A user's network of 2.0M weights."""
    for i, (kernel, bias) in enumerate(params):
        x = (jax.nn.relu(x) if i else x) @ kernel + bias
    return x[:, 0]


def plain_pong(params: Any, x: Array) -> Array:
    """The paper's network in JAX's own operations, for the peer."""
    x, layout = x.astype("float32") / 127.5 - 1, ("NHWC", "HWIO", "NHWC")
    for i, stride in enumerate((4, 2, 1)):
        kernel, bias = params[f"conv_{i}"]["kernel"], params[f"conv_{i}"]["bias"]
        x = jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, "VALID", None, None, layout)
        x = jax.nn.relu(x + bias)
    x = jax.nn.relu(x.reshape(len(x), -1) @ params["dense_0"]["kernel"] + params["dense_0"]["bias"])
    return (x @ params["head"]["kernel"] + params["head"]["bias"]).max(axis=-1)


def paper_policy() -> Any:
    import grim_jax
    from grim_jax.policy import fresh_policy

    config = grim_jax.preset("paper")
    return fresh_policy(config.ltm.network, config.spec, jax.random.key(0))


def problems(states: int) -> dict[str, tuple[Any, np.ndarray]]:
    """The weights and inputs of each network, which every contestant is given."""
    import grim_jax

    rng, policy = np.random.default_rng(0), paper_policy()
    sizes = (800, 1000), (1000, 1200), (1200, 1)
    layers = [(rng.normal(size=(m, n)) / m**0.5, np.zeros(n)) for m, n in sizes]
    pong = policy.params, grim_jax.collect_states(policy, "atari/pong", states, 0)
    return {
        "dense": jax.tree.map(np.float32, (layers, rng.normal(size=(700, 800)))),
        "pong": jax.tree.map(np.asarray, pong),
    }


def kernel_function(way: str, network: str) -> Callable[[Any, Array], Array]:
    if way in PEERS:
        # Only its wrapper for TensorFlow models needs these, and they would add to its memory.
        for name in "tensorflow", "tf2jax", "jax.experimental.jax2tf":
            sys.modules[name] = MagicMock()
        import neural_tangents as nt

        kinds = nt.NtkImplementation
        kind = kinds.STRUCTURED_DERIVATIVES if "structured" in way else kinds.JACOBIAN_CONTRACTION
        f = dense if network == "dense" else plain_pong
        kernel = nt.empirical_ntk_fn(
            lambda p, x: f(p, x)[:, None], vmap_axes=0, implementation=kind
        )
        return lambda params, x: kernel(x, None, params)
    import grim_jax

    assert Path(grim_jax.__file__).is_relative_to(os.environ["PYTHONPATH"])
    if network == "dense":
        return lambda params, x: grim_jax.ntk(dense, params, x)
    policy = paper_policy()
    return lambda params, x: grim_jax.ntk(lambda p, x: policy.apply(p, x).max(axis=-1), params, x)


def measure(way: str, network: str, repeats: int, folder: Path) -> dict[str, Any]:
    """Read the problem from `folder`, and leave the kernel there."""
    with np.load(folder / "arrays.npz") as arrays:
        places = pickle.loads((folder / "places").read_bytes())
        params, x = jax.tree_util.tree_map(lambda i: jax.device_put(arrays[f"arr_{i}"]), places)
    kernel, start = jax.jit(kernel_function(way, network)), time.perf_counter()
    program = kernel.lower(params, x).compile()
    compiling, seconds = time.perf_counter() - start, []
    for _ in range(repeats):
        start = time.perf_counter()
        result = program(params, x).block_until_ready()
        seconds.append(time.perf_counter() - start)
    np.save(folder / "kernel.npy", result)
    # `ru_maxrss` would start from the parent's peak.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    times = {"compiling": compiling, "fastest": min(seconds), "slowest": max(seconds)}
    return {"jax": jax.__version__, **times, "peak_gb": peak * 1024 / 1e9}


def contestant(way: str, home: Path) -> tuple[Path, Path]:
    """Its Python and the folder of its code. It is installed under `home` the first time."""
    if way == "ours":
        return Path(sys.executable), ROOT
    folder = home / ("ntk-" + way.split()[-1])
    if not (folder / "installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        if way == "released":
            code = subprocess.check_output(["git", "archive", RELEASED, "grim_jax"], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=code, check=True)
        else:
            subprocess.run([PEERS_PYTHON, "-m", "venv", folder], check=True)
            install = [folder / "bin/pip", "install", "--quiet", "--no-compile"]
            subprocess.run([*install, *PEERS[way], "frozendict"], check=True)
            subprocess.run([*install, "--no-deps", "neural-tangents==0.6.5"], check=True)
        (folder / "installed").touch()
    return folder / "bin/python" if way in PEERS else Path(sys.executable), folder


def compete(
    network: str, problem: Any, repeats: dict[str, int], home: Path
) -> list[tuple[dict[str, Any], np.ndarray]]:
    """Each contestant's row of the table, and its kernel."""
    results = []
    with tempfile.TemporaryDirectory() as name:
        leaves, structure = jax.tree.flatten(problem)
        np.savez(Path(name, "arrays.npz"), *leaves)  # One NumPy cannot read another's pickles.
        Path(name, "places").write_bytes(pickle.dumps(structure.unflatten(range(len(leaves)))))
        for way, times in repeats.items():
            python, code = contestant(way, home)
            command = [python, "-P", __file__, "--measure", way, network, str(times), name]
            out = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(code)})
            row = {"network": network, "inputs": len(problem[1]), "way": way, **json.loads(out)}
            print(row, file=sys.stderr)
            results.append((row, np.load(Path(name, "kernel.npy"))))
    return results


def main(home: Path, shrink: int) -> None:
    import pandas as pd

    rows, released, given = [], {}, problems(CASES[-1][1] // shrink)
    for network, n, repeats in CASES:
        params, x = given[network]
        for row, kernel in compete(network, (params, x[: n // shrink]), repeats, home):
            first, reference = released.setdefault(network, (row, kernel))
            if len(kernel) == len(reference):
                row["times_released"] = first["fastest"] / row["fastest"]
            # A larger case starts with the inputs of the smaller.
            gap = np.abs(kernel[: len(reference), : len(reference)] - reference).max()
            rows.append(row | {"error": gap / np.abs(reference).max()})
        if shrink == 1:
            table = ROOT / "benchmarks/results/ntk.csv"
            pd.DataFrame(rows).to_csv(table, index=False, float_format="%.4g")
    print(pd.DataFrame(rows).to_string(index=False, float_format="%.3g", na_rep="-"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=ROOT / "runs/peers", help="Their installs.")
    parser.add_argument("--shrink", type=int, default=1, help="Divides the inputs. Saves no table.")
    parser.add_argument("--measure", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        way, network, repeats, folder = arguments.measure
        print(json.dumps(measure(way, network, int(repeats), Path(folder))))
    else:
        main(arguments.peers.resolve(), arguments.shrink)
