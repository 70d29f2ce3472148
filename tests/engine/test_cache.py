import os
import subprocess
import sys

import jax
import pytest

import grim_jax
from grim_jax.policy import fresh_policy


@pytest.mark.system
def test_a_second_command_reads_the_first_ones_programs(tmp_path):
    config = grim_jax.preset("smoke")
    fresh_policy(config.ltm.network, config.spec, jax.random.key(0)).save(tmp_path / "policy.npz")
    program = "import sys; from grim_jax.cli import main; sys.exit(main())"
    line = [sys.executable, "-c", program, "eval", tmp_path / "policy.npz", "--tasks", "breakout"]
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "true"}
    first, second = (
        subprocess.run(line, env=env, capture_output=True, text=True, check=True) for _ in range(2)
    )
    hit = "cache hit for 'jit__chunk'"
    assert hit not in first.stderr and hit in second.stderr and first.stdout == second.stdout
    assert list(tmp_path.glob("**/grim_jax/jit__chunk-*"))
