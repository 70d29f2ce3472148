"""The user's JAX options, and a job's memory."""

import jax
import pytest

import grim_jax
from grim_jax import capacity
from grim_jax.pipeline import footprint
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from tests.toys import run


def test_the_users_jax_options_change_no_score(tmp_path, toy_games, no_page):
    usual = run(tmp_path / "usual", methods=["none"])
    with jax.enable_x64(True), jax.default_prng_impl("rbg"), jax.threefry_partitionable(False):
        odd = run(tmp_path / "odd", methods=["none"])
        assert grim_jax.evaluate(odd).equals(usual.summary) and jax.config.jax_enable_x64
    assert odd.scores.equals(usual.scores) and odd.training.equals(usual.training)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/slurm/job_7/step_0", {"slurm/job_7/memory.max": 5000, "slurm/memory.max": "max"}),
        ("4:cpu:/\n3:memory:/slurm/job_7", {"memory/slurm/job_7/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_limit_is_that_of_the_jobs_control_group(groups, files, tmp_path, monkeypatch):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(capacity, "ROOT", tmp_path)
    assert capacity.limit() == 5000


def test_the_limit_is_what_slurm_gave(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert capacity.limit() == 200 * 2**20


def test_a_resume_holds_the_replay_twice():
    teacher = plan(MethodTable(grim_jax.preset("paper"), {}).recipe("none"))[1]
    footprint.require_memory(teacher, 1, available=2 * 10**9)
    with pytest.raises(grim_jax.InputError, match=r"resuming teacher .* needs 2\.9 GB"):
        footprint.require_memory(teacher, 1, resuming=True, available=2 * 10**9)
