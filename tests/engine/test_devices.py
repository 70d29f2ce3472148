"""Seeds on several devices."""

import json
import os
import re
from dataclasses import replace

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import Mesh

import grim_jax
from grim_jax import capacity
from grim_jax.agents.dqn import DQN
from grim_jax.agents.pqn import PQN
from grim_jax.engine import driver
from grim_jax.engine.devices import Layout
from grim_jax.envs import host
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.families import make_env
from grim_jax.pipeline import footprint
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from grim_jax.storage import checkpoints
from tests.toys import A, drive, run, toy_config

FIVE = [0, 1, 2, 3, 4]
COLLECTIVES = r"all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter|\bsend\("


@given(st.integers(1, 13), st.integers(1, 4))
def test_any_number_of_seeds_comes_back_in_order_and_no_device_is_idle(seeds, count):
    layout = Layout(seeds, Mesh(jax.devices()[: min(seeds, count)], ("seeds",)))
    spread = layout.spread(np.arange(seeds))
    shares = [set(np.asarray(shard.data).tolist()) for shard in spread.addressable_shards]
    assert sum(map(len, shares)) == seeds and max(map(len, shares)) - min(map(len, shares)) <= 1
    assert layout.gather(spread).tolist() == list(range(seeds))


def minatar():
    config = toy_config(teacher={"steps": 192})
    return PQN(config.teacher, make_env(A, config.env), config.teacher.network)


def atari():
    config = grim_jax.preset("atari-smoke", teacher={"steps": 16, "learning_starts": 4})
    network = replace(config.teacher.network, channels=(4,), kernels=(8,), strides=(8,))
    return DQN(config.teacher, make_env("atari/boxing", config.env), network)


@pytest.mark.parametrize("stage", [minatar, atari])
def test_five_seeds_on_four_devices_agree_with_one_and_never_communicate(stage, devices):
    with host.closing_pools():
        alone = drive(stage(), FIVE)
        expected = alone.layout.gather(alone.finish())
    devices(4)
    with host.closing_pools():
        spread = drive(stage(), FIVE)
        start = jax.tree.map(np.array, spread.layout.gather(spread.state.learner.policy))
        found = spread.layout.gather(spread.finish())
    assert len(spread.state.actor.score.devices()) == 4
    assert not np.allclose(*(p.params["head"]["kernel"] for p in (start, found.learner.policy)))
    chex.assert_trees_all_close(found.learner.policy, expected.learner.policy, atol=1e-5)
    np.testing.assert_array_equal(found.actor.observation, expected.actor.observation)
    program = driver._chunk.lower(*spread._program, spread.state, None, spread.keys, 0, 1)
    assert not re.search(COLLECTIVES, program.compile().as_text())
    if stage is atari:
        assert len(np.unique(found.actor.env_state.pool)) == 4


def test_that_pattern_finds_communication():
    spread = Layout(4, Mesh(jax.devices(), ("seeds",))).spread(np.arange(4))
    assert re.search(COLLECTIVES, jax.jit(lambda x: x.sum()).lower(spread).compile().as_text())


@pytest.mark.system
def test_a_run_begun_on_four_devices_finishes_on_one(
    tmp_path, devices, toy_games, no_page, monkeypatch
):
    save, iterations = checkpoints.Checkpoints.save, []

    def in_the_last_stage(self):
        return any(tmp_path.glob("stages/generator*/seed*"))

    def save_and_stop(self, iteration, *rest):
        save(self, iteration, *rest)
        iterations.append(iteration)
        raise SystemExit

    devices(4)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(checkpoints.Checkpoints, "save", save_and_stop)
        patch.setattr(checkpoints.Checkpoints, "due", property(in_the_last_stage))
        run(tmp_path, seeds=FIVE, methods=["real"])
    assert json.loads((tmp_path / "manifest.json").read_text())["devices"] == ["cpu"] * 4
    devices(1)
    resume, resumed = driver.Driver.resume, []
    monkeypatch.setattr(driver.Driver, "resume", lambda *a: (resumed.append(a[2]), resume(*a)))
    summary = run(tmp_path, seeds=FIVE, methods=["real"]).summary
    assert resumed == iterations and len(summary) == 10 and (summary["retained"] > 0.8).all()


@pytest.mark.parametrize(("count", "threads"), [(1, [4]), (2, [2, 2]), (4, [1] * 4)])
def test_emulator_threads_follow_an_allocation_of_4_cores_in_96(
    count, threads, devices, monkeypatch
):
    import envpool

    asked, make = [], envpool.make
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {8, 9, 10, 11})
    monkeypatch.setattr(
        envpool, "make", lambda *a, **k: (asked.append(k["num_threads"]), make(*a, **k))[1]
    )
    env, keys = make_env("atari/pong", EnvConfig()), driver.stage_keys(range(4), "test")
    with host.closing_pools():
        layout = Layout(4, Mesh(jax.devices()[:count], ("seeds",)))
        jax.block_until_ready(layout.each_seed(lambda key: env.reset(key, 2)[0].lives, keys))
    assert asked == threads


def test_an_accelerator_must_hold_only_its_own_share(devices, monkeypatch):
    last = plan(MethodTable(grim_jax.preset("paper"), {}).recipe("grim"))[-1]
    one = sum(footprint.bytes_by_setting(last).values())
    devices(4)
    monkeypatch.setattr(capacity, "limit", lambda: 2 * one)
    with pytest.raises(grim_jax.InputError, match="GB of memory"):
        footprint.require_memory(last, 8)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    footprint.require_memory(last, 8)
    with pytest.raises(grim_jax.InputError, match="GB of memory"):
        footprint.require_memory(last, 9)
