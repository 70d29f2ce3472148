"""What can be checked without a GPU or TPU: lowering, bfloat16, and `grim-jax check` itself."""

from dataclasses import replace
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.interpreters import mlir

import grim_jax
from grim_jax.agents import learner
from grim_jax.checking import comparison
from grim_jax.cli import main
from grim_jax.engine import driver
from grim_jax.generators.base import Context
from grim_jax.networks.config import NetworkConfig
from grim_jax.policy import fresh_policy
from grim_jax.spec import MINATAR
from tests.toys import TINY, refused, toy_config


@pytest.fixture
def lowered(monkeypatch, no_page):
    """Stages are lowered for CUDA and TPU, in their forms for those, and give zeros.

    Returns each stage's program, under the names of its class and of the parts that it holds.
    """
    programs, states = {}, {}

    def init(shape, numbers, keys, inputs):
        def both(keys, inputs):
            state = real_init(shape, numbers, keys, inputs)
            return real_chunk(shape, numbers, state, inputs, keys, 0, 1)[0]

        parts = [getattr(shape.stage, name, None) for name in ("generator", "network", "env")]
        names = frozenset(type(each).__name__ for each in (shape.stage, *parts))
        shapes = [np.shape(x) for x in jax.tree.leaves(inputs)]
        if (key := (names, jax.tree.structure(inputs), *shapes)) not in states:
            with monkeypatch.context() as patch:
                patch.setattr(jax, "default_backend", lambda: "gpu")
                traced = jax.jit(both).trace(keys, inputs)
            for platform in "cuda", "tpu":
                # A callback asks for its platform's client, though lowering needs nothing of it.
                monkeypatch.setattr(
                    mlir.ModuleContext, "get_backend", Mock(return_value=Mock(platform=platform))
                )
                programs[names, platform] = traced.lower(lowering_platforms=(platform,)).as_text()
            states[key] = traced.out_info
        return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), states[key])

    def chunk(shape, numbers, state, inputs, keys, first, stop):
        return state, dict.fromkeys(["loss", "return"], (np.ones(len(keys)),) * 2)

    real_init, real_chunk = driver._init.__wrapped__, driver._chunk.__wrapped__
    monkeypatch.setattr(driver, "_init", init)
    monkeypatch.setattr(driver, "_chunk", chunk)
    jax.clear_caches()  # Traces hold the forms of the platform that they were made for.
    yield programs
    jax.clear_caches()


@pytest.mark.system
def test_every_stage_lowers_for_cuda_and_tpu(lowered, tmp_path, monkeypatch):
    methods = ["grim", "real", "clear", "packnet", "progress-compress", "joint", "grim-plus"]
    small = {"seeds": [0], "baseline.reservoir": 32, "ewc.states": 32, "tiles.steps": 2}
    atari = grim_jax.preset("atari-smoke", methods=methods, **small)
    atari = atari.override(tiles={"per_game": True}, ltm={"precision": "bfloat16"})
    grim_jax.run(atari, tmp_path / "atari", quiet=True)
    minatar = grim_jax.preset("smoke", methods=["grim-plus"], until="scratch", **small)
    grim_jax.run(minatar, tmp_path / "minatar", quiet=True)

    met = set().union(*(names for names, _ in lowered))
    stages = {"DQN", "PQN", "Pruning", "Consolidate", "Student", "Imagine", "Draw", "Label"}
    stages |= {"Fisher", "Collection", "Experience", "Evaluation"}
    assert met >= stages | {"GAN", "Tiles", "Frames", "Shelf", "Column", "AllGames", "CompiledEnv"}
    assert all("stablehlo.while" in text for text in lowered.values())
    assert any("bf16" in text for text in lowered.values())


def products(function, *arguments):
    """The operands' types in each product and convolution."""
    lines = jax.jit(function).lower(*arguments).as_text().splitlines()
    found = [x for x in lines if "stablehlo.dot_general" in x or "stablehlo.convolution" in x]
    return ["bfloat16" if "bf16" in line else "float32" for line in found]


def test_bfloat16_rounds_hidden_layers_and_keeps_the_rest_in_float32():
    network = NetworkConfig((16,), (3,), (1,), (8,), "all")
    policy = fresh_policy(network, MINATAR, jax.random.key(0))
    states = np.random.default_rng(0).random((8, *MINATAR.shape)) < 0.2

    def update(precision):
        config = replace(toy_config().ltm, precision=precision)

        def step(policy):
            start = learner.start_learner(config, policy)
            return learner.descend(
                config, start, lambda p: (policy.apply(p, states) ** 2).mean(), 0
            )

        return products(step, policy), *jax.jit(step)(policy)

    (kinds, low, low_loss), (usual, full, loss) = update("bfloat16"), update("float32")
    # Three products for each layer, but no gradient for the first one's inputs.
    assert kinds.count("bfloat16") == 5 and "bfloat16" not in usual
    assert all(x.dtype != jnp.bfloat16 for x in jax.tree.leaves((low, low_loss)))
    assert low_loss != loss and low_loss == pytest.approx(float(loss), rel=0.02)
    a, b = (each.optimiser_state.mu["dense_0"]["kernel"] for each in (low, full))
    assert np.linalg.norm(a - b) < 0.1 * np.linalg.norm(b)
    assert "bfloat16" not in products(lambda x: policy(x), states)


def test_a_gan_in_bfloat16_trains_in_it_and_samples_in_float32():
    gan, key = grim_jax.GAN(precision="bfloat16", beta=0, batch_size=4), jax.random.key(0)
    context = Context(
        spec=MINATAR,
        sample=lambda key, n: jnp.zeros((n, *MINATAR.shape), bool),
        ltm=None,
        tasks_seen=1,
        steps=1,
    )
    params, state = jax.eval_shape(lambda: gan.init(key, context))
    assert "bfloat16" in products(lambda p, s: gan.step(p, s, key, context), params, state)
    assert "bfloat16" not in products(lambda p: gan.sample(p, key, 2, MINATAR), params)
    after = jax.eval_shape(lambda p, s: gan.step(p, s, key, context), params, state)
    assert all(x.dtype != jnp.bfloat16 for x in jax.tree.leaves(after))


@pytest.mark.parametrize(("part", "section"), [("network", "ltm"), ("teacher", "teacher")])
def test_a_users_network_is_refused_a_precision_that_it_would_ignore(part, section, tmp_path):
    config = toy_config(methods=["mine"], **{section: {"precision": "bfloat16"}})
    with pytest.raises(grim_jax.InputError, match=f"{section}.precision is for our"):
        grim_jax.run(config, tmp_path, methods={"mine": grim_jax.Method(**{part: TINY})})


@pytest.mark.system
def test_check_passes_a_sound_machine_and_fails_one_that_learns_wrongly(
    tmp_path, monkeypatch, capsys
):
    line = ["check", "--stages", "minatar-dqn", "--out", str(tmp_path / "check.csv"), "--seeds"]
    assert main([*line, "2"]) == 0
    [row] = pd.read_csv(tmp_path / "check.csv").itertuples()
    assert row.seeds == 2 and row.error < 0.01 and row.steps_per_second > 0
    sized, hasty = comparison._sized, {"teacher.learning_rate": 0.02}
    monkeypatch.setattr(comparison, "_sized", lambda *given: sized(*given).override(hasty))
    assert main([*line, "2"]) == 1  # The CPU's process keeps the usual rate.
    said = capsys.readouterr()
    assert "DIFFERS" in said.out and "differ from the CPU's: minatar-dqn" in said.err


def test_check_names_a_wrong_flag(capsys):
    assert "not 0" in refused(capsys, "check", "--seeds", "0")
    assert "atari-dqn" in refused(capsys, "check", "--stages", "atari_dqn")
