"""One of our stages as a contestant. Usage: FAMILY KIND SEEDS STEPS [SETTING=VALUE ...]"""

import sys
import time

import jax
import numpy as np

from benchmarks import limits, work
from benchmarks.worker import serve
from grim_jax.checking.stages import Specimens
from grim_jax.engine.compiling import keep_freed_memory
from grim_jax.engine.devices import split_cpu
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.engine.scoring import score
from grim_jax.engine.threefry import use_fewer_kernels
from grim_jax.policy import Policy


def main(family: str, kind: str, seeds: int, steps: int, changes: dict[str, str]) -> None:
    keep_freed_memory()
    split_cpu(seeds)
    use_fewer_kernels()
    config = work.CONFIGS[family].override(changes)
    stage, inputs = Specimens(config).prepared(kind, seeds)
    keys, start = stage_keys(range(seeds), "benchmark"), time.perf_counter()
    driver = Driver(stage, keys, inputs)
    driver.advance(1)
    first = time.perf_counter() - start
    compiling = first - limits.seconds(lambda: driver.advance(2))
    stride = config.eval.episodes if kind == "evaluation" else stage.stride
    count = steps // stride

    if family == "rejax":  # A whole training from fresh weights, then its score.

        def train() -> None:
            nonlocal driver
            driver = Driver(stage, keys, inputs)
            driver.finish()

        def facts() -> dict[str, float]:
            trained = driver.state.learner.policy
            params = jax.vmap(lambda p: stage.network.folded(p, trained.spec))(trained.params)
            policy = Policy(params, config.teacher.network, config.spec)
            rows = score(config, config.tasks[:1], range(seeds), policy, 0)
            scores = [row[0].mean_return for row in rows]
            return {"score": np.mean(scores), "score_std": np.std(scores, ddof=1)}

    else:
        limit = limits.stage_limit(driver) if jax.default_backend() == "cpu" else None

        def train() -> None:
            driver.advance(driver.iteration + count)

        def facts() -> dict[str, float]:
            if limit is None:
                peak = jax.local_devices()[0].memory_stats()["peak_bytes_in_use"]
                return {"device_gb": peak / 1e9, "device": jax.local_devices()[0].device_kind}
            return {"limit": limit(), "gflops": limits.product_rate() / 1e9}

    serve(train, count * stride * seeds, lambda: facts() | {"compile_seconds": compiling})


if __name__ == "__main__":
    family, kind, seeds, steps, *changes = sys.argv[1:]
    main(family, kind, int(seeds), int(steps), dict(change.split("=") for change in changes))
