"""Faults that show only at the paper's scale."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import grim_jax
from grim_jax.agents.acting import exploration
from grim_jax.agents.dqn import DQN
from grim_jax.agents.learner import learning_rate, updates_due
from grim_jax.agents.replay import Replay
from grim_jax.consolidation.ltm import Consolidate, ConsolidateInputs
from grim_jax.consolidation.objectives import SquaredError
from grim_jax.engine import driver
from grim_jax.engine.compiling import Shape
from grim_jax.engine.devices import layout
from grim_jax.engine.scoring import score
from grim_jax.engine.tracing import without_floats
from grim_jax.engine.training import stack
from grim_jax.envs.base import opening
from grim_jax.envs.compiled import CompiledEnv
from grim_jax.envs.families import make_env
from grim_jax.generators.stages import Pool
from grim_jax.pipeline.footprint import bytes_by_setting
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from grim_jax.policy import fresh_policy
from grim_jax.spec import ATARI, MINATAR
from grim_jax.stage import Mean
from tests.toys import TINY, A, Signal, drive, toy_config

PAPER = grim_jax.preset("paper")


def lowered(stage, inputs, seeds):
    """A chunk's program and its state's shapes. No state is allocated."""
    keys, (shell, numbers) = driver.stage_keys(range(seeds), "test"), without_floats(stage)
    shape = Shape(shell, layout(seeds).mesh)
    state = driver._init.lower(shape, numbers, keys, inputs).out_info
    return driver._chunk.lower(shape, numbers, state, inputs, keys, 0, 1), state


def size(tree):
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def test_a_tenfold_pool_and_the_frozen_weights_stay_out_of_the_program():
    stage = Consolidate(toy_config().ltm, CompiledEnv(Signal(0), 100), SquaredError())
    policy = stack([fresh_policy(TINY, MINATAR, jax.random.key(0))])

    def text(batches):
        flags = np.random.default_rng(0).random((1, batches, 25, *MINATAR.shape)) < 0.5
        pool = Pool(flags, np.ones((1, batches, 25, 6), np.float32))
        inputs = ConsolidateInputs(policy, policy, (jnp.zeros(1), jnp.ones(1)), pool)
        return lowered(stage, inputs, 1)[0].as_text()

    small, large = text(10), text(100)
    assert small.count("\n") == large.count("\n") and len(large) - len(small) < 100
    assert max(map(len, small.splitlines())) < size(policy) / 4


@pytest.mark.parametrize("seeds", [1, 2])
def test_the_papers_replay_fits_in_1_5_gb_and_is_never_copied(seeds):
    network = grim_jax.preset("atari-smoke").teacher.network
    stage = DQN(PAPER.teacher, make_env("atari/pong", PAPER.env), network)
    program, state = lowered(stage, None, seeds)
    assert 200_000 * 84 * 84 < size(state.replay) / seeds < 1.5e9
    memory = program.compile().memory_analysis()
    assert memory.temp_size_in_bytes < 1e8 and memory.alias_size_in_bytes > size(state.replay)


def test_the_last_slot_of_two_replays_past_2_to_the_31_reads_back():
    frames = np.random.default_rng(0).integers(256, size=(2, 4, 84, 84, 1), dtype=np.uint8)
    stacks = np.repeat(frames, 4, axis=-1)

    def last(replay, seen):
        time = len(replay.age) - 1
        replay = replay.write(time, opening(seen), ())
        return replay, replay.observations_at(jnp.full(4, time), jnp.arange(4))

    shapes = jax.eval_shape(
        jax.vmap(lambda x: Replay.empty(ATARI, 153_000, opening(x), ())), stacks
    )
    empty = jax.tree.map(lambda x: jnp.array(np.zeros(x.shape, x.dtype)), shapes)
    replay, read = jax.jit(jax.vmap(last), donate_argnums=0)(empty, stacks)
    assert replay.frames.size > 2**31 and (read == stacks).all()


def test_a_pool_past_2_to_the_31_is_sampled_to_its_end_and_is_counted():
    marked = np.zeros((310, 250, 84, 84, 4), np.uint8)
    marked[:, :, -1, -1, -1] = np.arange(310)[:, None] % np.arange(2, 252)
    pool = jax.device_put(Pool(marked, np.arange(77_500).reshape(310, 250)))
    states, rows = jax.jit(lambda pool: pool.sample(jax.random.key(0), 1000))(pool)
    assert (rows > 2**31 / (84 * 84 * 4)).any()
    assert (states[:, -1, -1, -1] == (rows // 250) % (rows % 250 + 2)).all()
    assert pool.states[-1, -1, -1, -1, -1] == 309 % 251
    last = plan(MethodTable(PAPER, {}).recipe("grim"))[-1]
    assert bytes_by_setting(last)["ltm.pool_size"] > 250_000 * 84 * 84 * 4


def test_schedules_and_updates_are_right_where_float32_stops_counting():
    config = replace(PAPER.teacher, schedule="linear", epsilon_steps=20_000_000, envs=1)
    late = jnp.int32(19_000_001)
    assert learning_rate(config, late) == pytest.approx(2.5e-4 * 0.05, rel=1e-4)
    assert exploration(config, late) == pytest.approx(1 - 0.9 * 0.95, rel=1e-4)
    first, last = updates_due(config, late + jnp.arange(8))
    assert (last - first).tolist() == [0, 0, 1, 0, 0, 0, 1, 0]
    with pytest.raises(grim_jax.InputError, match="at most 2,000,000,000"):
        PAPER.override(ltm={"steps": 2**31})


@dataclass(frozen=True)
class Counting:
    steps: int = 20_000_001
    stride: int = 1

    def init(self, key, inputs):
        return jnp.int32(0)

    def step(self, count, inputs, key, iteration):
        return count + 1, {"late": Mean.of(iteration >= 15_000_000)}


def test_a_running_mean_is_exact_over_20_million_steps():
    running = drive(Counting())
    total, weight = running.advance(running.length)["late"]
    assert (running.state, total, weight) == (20_000_001, 5_000_001, 20_000_001)


def test_a_second_evaluation_and_a_short_chunk_compile_nothing(toy_games, compiled):
    config = toy_config(eval={"episodes": 3})
    policies = [stack([fresh_policy(TINY, MINATAR, jax.random.key(i))]) for i in range(2)]
    running = drive(Counting(steps=1003))
    running.advance(running.chunk)
    score(config, [A], [0], policies[0], 0)
    assert compiled
    compiled.clear()
    running.finish()
    score(config, [A], [1], policies[1], 100)
    assert running.length % running.chunk and not compiled
