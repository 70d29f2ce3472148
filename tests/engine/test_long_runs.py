"""What only shows after hours, or on real emulators."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import grim_jax
from grim_jax.agents.dqn import DQN
from grim_jax.cli import main
from grim_jax.engine import compiling
from grim_jax.engine.scoring import score
from grim_jax.engine.training import Monitoring, highest_return, train
from grim_jax.envs import emulators, host
from grim_jax.envs.compiled import CompiledEnv
from grim_jax.envs.families import make_env
from grim_jax.policy import Policy
from grim_jax.storage.arrays import read_arrays
from grim_jax.storage.checkpoints import Checkpoints
from tests.toys import A, Signal, drive, run, toy_config

pytestmark = pytest.mark.system


def weights(state):
    return state.learner.policy.params


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_threads_and_disk_stay_flat_over_200_chunks(tmp_path, toy_games):
    config = toy_config(teacher={"algorithm": "dqn", "steps": 3200, "learning_starts": 100})
    driver = drive(
        DQN(config.teacher, CompiledEnv(Signal(0), 100), config.teacher.network), seeds=(0, 1)
    )
    driver.chunk, usage = 1, []

    def measure(steps, totals):
        if driver.iteration in (50, 200):
            gc.collect()
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf(
                "SC_PAGESIZE"
            )
            on_device = sum(x.nbytes for x in jax.live_arrays())
            files = [path for path in tmp_path.rglob("*") if path.is_file()]
            saved = len(list(tmp_path.glob("batch-*/*")))
            threads = len(os.listdir("/proc/self/task"))
            usage.append([resident, on_device, threads, saved, sum(map(os.path.getsize, files))])

    def evaluate(params, step):
        return score(config, [A], [0, 1], Policy(params, config.teacher.network, config.spec), step)

    driver.on_progress = measure
    rules = Monitoring(weights, highest_return, window=320, score=evaluate, period=160)
    train(driver, rules, Checkpoints(tmp_path, [0, 1], every=0, warn=pytest.fail))
    early, late = np.array(usage)
    # A checkpoint is 14 MB in memory, so keeping each of these 150 would take 2 GB.
    assert (late - early <= [100e6, 0, 8, 0, 0.5 * early[-1]]).all(), usage


def test_ctrl_c_inside_the_emulator_saves_a_whole_chunk(tmp_path, monkeypatch, capsys):
    step, calls = emulators._Envpool.step, []

    def interrupt(*arguments):
        if list(tmp_path.glob("stages/random-*/seed-*")):  # The teacher has begun.
            calls.append(None)
            if len(calls) == 12:
                os.kill(os.getpid(), signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(emulators._Envpool, "step", interrupt)
    command = ["run", "atari-smoke", "--tasks", "atari/pong", "--out", str(tmp_path)]
    assert main([*command, "--teacher.steps", "4000", "--teacher.envs", "4"]) == 130
    assert "Traceback" not in capsys.readouterr().err
    (saved,) = tmp_path.glob("stages/teacher-*/batch-*/*")
    assert saved.name == "20" and len(calls) == 20  # Two chunks of 10 steps.


def test_an_atari_stage_resumes_with_its_replay_in_new_games(tmp_path):
    config = grim_jax.preset("atari-smoke", teacher={"steps": 4000, "envs": 4})
    stage = DQN(config.teacher, make_env("atari/pong", config.env), config.teacher.network)
    checkpoints = Checkpoints(tmp_path, [0, 1], every=300, warn=pytest.fail)
    with host.closing_pools():
        first = drive(stage, seeds=(0, 1))
        first.advance(40)
        checkpoints.save(40, first.state, {})
    with host.closing_pools():
        second = drive(stage, seeds=(0, 1))
        second.resume(checkpoints.restore(second.state)[0], 40)
        jax.tree.map(np.testing.assert_array_equal, first.state.learner, second.state.learner)
        second.advance(50)
    before, after = first.state.replay, second.state.replay
    assert before.frames[:, :40].any()
    np.testing.assert_array_equal(after.frames[:, :40], before.frames[:, :40])
    # No stack, and no transition that is learnt from, spans the break.
    assert after.age[0, 39:45, 0].tolist() == [3, 0, 1, 2, 3, 3]
    assert after.extras.valid[0, 39:42, 0].tolist() == [True, False, True]


def test_arrays_written_from_a_device_that_is_gone_load_on_the_cpu(tmp_path):
    program = """if True:
        import pathlib, sys, jax
        from grim_jax.storage.records import Record, Result
        from grim_jax.storage.store import Store
        jax.config.update("jax_num_cpu_devices", 4)
        weights = {"w": jax.device_put(jax.numpy.arange(3.0), jax.devices()[3])}
        Store(pathlib.Path(sys.argv[1])).save("ltm-0", {0: Result(Record(), weights)})
    """
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    loaded = read_arrays(tmp_path / "ltm-0/seed-0/weights")["w"]
    assert type(loaded) is np.ndarray and loaded.tolist() == [0, 1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_run_drops_its_programs_before_it_can_map_no_more(
    toy_games, no_page, tmp_path, monkeypatch
):
    def maps():
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    settings = {"tasks": [A], "seeds": [0], "methods": ["none"], "until": "teachers"}
    kept, full = run(tmp_path / "kept", **settings).scores, maps()
    monkeypatch.setattr(compiling, "MAPS", 0)
    assert run(tmp_path / "dropped", **settings).scores.equals(kept)
    assert maps() < full - 200
