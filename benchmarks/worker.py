"""A contestant is a process that prepares once, then does its work each time that it is asked."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def serve(work: Callable[[], Any], steps: int, facts: Callable[[], dict[str, Any]] = dict) -> None:
    """`work` takes that many steps. `facts` is called after it, and is not timed."""
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        work()
        rate = steps / (time.perf_counter() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(json.dumps({"steps_per_second": rate, "peak_gb": peak, **facts()}), flush=True)


def turn_about(
    commands: dict[Any, Sequence[Any]], rounds: int, prepare_together: bool = False
) -> list[dict[str, Any]]:
    """A row per contestant and round. Only one of them is timed at any time."""
    workers, rows = {}, []

    def await_ready(name: Any) -> None:
        if "ready\n" not in workers[name].stdout:
            raise RuntimeError(f"{name} did not start")

    try:
        for name, command in commands.items():
            workers[name] = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=ROOT,
            )
            if not prepare_together:
                await_ready(name)
        for name in workers if prepare_together else ():
            await_ready(name)
        for turn in range(rounds):
            for name, worker in workers.items():
                print(file=worker.stdin, flush=True)
                rows.append({"who": name, "round": turn, **json.loads(worker.stdout.readline())})
    finally:
        for worker in workers.values():
            worker.kill()
            worker.wait()
    return rows
