"""The `peers` tests take files from the real Stable-Baselines3 and PyTorch: the `peers` extra."""

import base64
import json
import pickle
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import flax.linen as nn
import gymnasium
import jax
import numpy as np
import pytest
from flax import serialization

import grim_jax
from grim_jax import zoo
from grim_jax.cli import main
from grim_jax.consolidation.objectives import SquaredError
from grim_jax.consolidation.real_outputs import RealOutputs, for_teacher
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.emulators import Emulators
from grim_jax.execution.runner import prepare
from grim_jax.importing.conversion import imported
from grim_jax.networks.config import NetworkConfig
from grim_jax.pipeline.user_code import Code
from tests.toys import refused

PONG = [0, 1, 3, 4, 11, 12]
"""NOOP, FIRE, RIGHT, LEFT, RIGHTFIRE and LEFTFIRE, as ALE numbers them."""


def model(algorithm="DQN", actions=6, shape=(84, 84, 4), **options):
    import stable_baselines3

    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
    env.action_space = gymnasium.spaces.Discrete(actions)
    small = {"buffer_size": 1} if algorithm == "DQN" else {"n_steps": 2, "batch_size": 2}
    make = getattr(stable_baselines3, algorithm)
    return make("CnnPolicy", env, policy_kwargs=options, seed=0, device="cpu", **small)


def slim(*arguments, **options):
    return model(*arguments, features_extractor_kwargs={"features_dim": 16}, **options)


def as_if_trained(network, states):
    """Make its Q-values and its greedy action vary between these states. Returns the Q-values.

    The head's gain multiplies float32's rounding too: a spread of 0.1 leaves about 1e-5 of it.
    """
    import torch

    with torch.no_grad():
        *_, weight, bias = network.parameters()
        weight *= 0.1 / network(torch.tensor(states).permute(0, 3, 1, 2)).std(0)[:, None]
        bias -= network(torch.tensor(states).permute(0, 3, 1, 2)).mean(0)
        return network(torch.tensor(states).permute(0, 3, 1, 2)).numpy()


def with_member(source, target, name, content):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, content if member == name else old.read(member))
    return target


class FlaxDQN(nn.Module):
    """The layers of CleanRL's `dqn_atari_jax.py`."""

    actions: int

    @nn.compact
    def __call__(self, x):
        x = x / 255
        for width, size, stride in (32, 8, 4), (64, 4, 2), (64, 3, 1):
            x = nn.relu(nn.Conv(width, (size, size), stride, "VALID")(x))
        x = nn.relu(nn.Dense(512)(x.reshape(len(x), -1)))
        return nn.Dense(self.actions)(x)


def save_flax(file, actions=6, noop_bias=0):
    rng, blank = np.random.default_rng(0), np.zeros((1, 84, 84, 4))
    shapes = jax.eval_shape(FlaxDQN(actions).init, jax.random.key(0), blank)
    params = jax.tree.map(lambda w: np.float32(rng.normal(0, 0.05, w.shape)), shapes)
    params["params"]["Dense_1"]["bias"][0] += noop_bias
    file.write_bytes(serialization.to_bytes(params))
    return params


class Touch:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(scope="module")
def states():
    """100 states of Pong, from random play."""
    pool = Emulators("pong", EnvConfig(backend="envpool"))(np.array([0]), 1)
    pool.reset()
    actions = np.random.default_rng(0).choice(PONG, (400, 1))
    frames = np.array([pool.step(action).frame[0] for action in actions])
    return frames.reshape(100, 4, 84, 84).transpose(0, 2, 3, 1)


@pytest.fixture(scope="module")
def pong(states, tmp_path_factory):
    """A DQN with the default network, whose target network differs from it."""
    dqn, file = model(), tmp_path_factory.mktemp("pong") / "dqn.zip"
    q = as_if_trained(dqn.q_net, states)
    dqn.save(file)
    imported(file, "pong").save(out := file.with_name("pong.npz"))
    greedy = dqn.predict(states, deterministic=True)[0]
    return SimpleNamespace(file=file, out=out, q=q, greedy=greedy)


@pytest.fixture
def refusal(capsys, tmp_path):
    def line(file, *flags):
        out = tmp_path / "out.npz"
        said = refused(capsys, "import-teacher", file, "--task", "pong", "--out", out, *flags)
        assert not out.exists()
        return said

    return line


@pytest.mark.peers
def test_a_stable_baselines_dqn_keeps_its_values_and_greedy_actions(pong, states):
    q = np.array(grim_jax.load_policy(pong.out)(states))
    np.testing.assert_allclose(q[:, PONG], pong.q, atol=1e-4, rtol=0)
    assert q.argmax(1).tolist() == [PONG[a] for a in pong.greedy] and len(set(pong.greedy)) > 3
    assert (np.delete(q, PONG, 1).max(1) < q[:, PONG].min(1)).all()
    header = json.loads(np.load(pong.out)["header"].item())
    assert (header["network"]["actions"], header["network"]["input_scale"]) == (PONG, 1 / 255)
    assert "Stable-Baselines3" in header["source"] and header["tasks"] == ["atari/pong"]


@pytest.mark.peers
def test_more_dense_layers_and_the_full_action_space(states, tmp_path):
    import torch

    dqn = slim("DQN", 18, net_arch=[32, 24], activation_fn=torch.nn.ReLU)
    dqn.save(tmp_path / "dqn.zip")
    q = dqn.q_net(torch.tensor(states).permute(0, 3, 1, 2)).detach()
    np.testing.assert_allclose(imported(tmp_path / "dqn.zip", "pong")(states), q, atol=1e-6)


@pytest.mark.peers
def test_a_cleanrl_state_dict(states, tmp_path, refusal):
    import torch
    from torch.nn import Conv2d, Flatten, Linear, ReLU, Sequential

    layers = [Conv2d(4, 32, 8, 4), ReLU(), Conv2d(32, 64, 4, 2), ReLU(), Conv2d(64, 64, 3), ReLU()]
    network = Sequential(*layers, Flatten(), Linear(3136, 512), ReLU(), Linear(512, 6))
    torch.save(network.state_dict(prefix="network."), file := tmp_path / "dqn.cleanrl_model")
    q = network(torch.tensor(states).permute(0, 3, 1, 2) / 255).detach()
    np.testing.assert_allclose(imported(file, "pong")(states)[:, PONG], q, atol=1e-6)
    network[0] = Conv2d(1, 32, 8, 4)
    torch.save(network.state_dict(prefix="network."), file)
    assert "4 frames of 84 x 84" in refusal(file)


def test_a_cleanrl_flax_file_needs_no_pytorch(states, tmp_path, monkeypatch, refusal):
    monkeypatch.setitem(sys.modules, "torch", None)
    params = save_flax(file := tmp_path / "dqn.cleanrl_model")
    q = jax.jit(FlaxDQN(6).apply)(params, states)
    np.testing.assert_allclose(imported(file, "pong")(states)[:, PONG], q, atol=1e-4)
    file.write_bytes(file.read_bytes()[:-1000])
    assert "truncated" in refusal(file)
    file.write_bytes(pickle.dumps({}))
    assert "pip install 'grim_jax[torch]'" in refusal(file)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ("raw", [[1, 0, 3], [5, 4, 7]]),
        ("standard", np.array([[-3, -3, -1], [1, 1, 3]]) / 5**0.5 - [0, 1, 0]),
        ("advantage", [[-1, -2, 1], [-1, -2, 1]]),
    ],
)
def test_targets_are_normalised_over_the_real_outputs(targets, expected):
    objective = RealOutputs(SquaredError(targets), (0, 2))
    q = jax.numpy.array([[1.0, -50, 3], [5, -90, 7]])
    np.testing.assert_allclose(objective.label(q, objective.statistics(q)), expected, atol=1e-6)
    assert objective.loss(q, q.at[:, 1].add(2)).tolist() == [4, 4]
    assert for_teacher(objective.objective, NetworkConfig()) is objective.objective


@pytest.mark.peers
def test_it_teaches_beside_a_zoo_teacher(pong, states, tmp_path, no_page, monkeypatch):
    widths, statistics = [], SquaredError.statistics

    def note(self, reference):
        widths.append(reference.shape)
        return statistics(self, reference)

    monkeypatch.setattr(SquaredError, "statistics", note)
    flags = "--seeds 0 --methods none --ltm.steps 40 --ltm.normalisation-states 30"
    flags += " --eval.episodes 1 --eval.max-steps 5 --ltm.envs 1 --ltm.optimiser adam"
    flags += " --ltm.network.channels 4 --ltm.network.kernels 8 --ltm.network.strides 8"
    command = ["run", "atari-smoke", "--out", str(tmp_path), *flags.split()]
    assert main([*command, "--teachers", str(pong.out), "zoo:boxing"]) == 0
    assert [actions for rows, actions in widths if rows == 30] == [6, 18]
    run = grim_jax.load(tmp_path)
    assert run.summary["final"].notna().tolist() == [True, True]
    np.testing.assert_allclose(run.teacher("pong", 0)(states)[:, PONG], pong.q, atol=1e-4)
    assert run.teacher("boxing", 0).network.channels != (32, 64, 64)


def test_the_command_scores_under_the_teachers_rules_and_a_run_names_others(tmp_path, capsys):
    file, out = tmp_path / "dqn.cleanrl_model", str(tmp_path / "breakout.npz")
    save_flax(file, 4, noop_bias=100)  # It never fires.
    flags = ["--eval.episodes", "1", "--eval.max-steps", "200", "--eval.epsilon", "0"]
    task = ["--task", "BreakoutNoFrameskip-v4"]
    assert main(["import-teacher", str(file), *task, "--out", out, *flags]) == 0
    table, said = capsys.readouterr()
    row = dict(zip(*map(str.split, table.splitlines()), strict=True))
    assert "FIRE after each lost life" in said
    assert (row["task"], row["capped"]) == ("atari/breakout", "0")

    def notices(task="breakout", **env):
        config = grim_jax.preset("atari-smoke", tasks=[task], teachers=[out], env=env)
        return " ".join(prepare(config, tmp_path / "run", Code()).notices)

    assert notices().endswith("add --env.fire-after-life-loss")
    assert notices(fire="never", fire_after_life_loss=True).endswith("add --env.fire after-noops")
    assert not notices(fire_after_life_loss=True)
    with pytest.raises(grim_jax.InputError, match="does not play atari/pong"):
        notices("pong")


@pytest.mark.peers
def test_no_pickle_runs(pong, tmp_path, refusal, monkeypatch):
    import torch

    payload = {"weights": Touch(sign := tmp_path / "ran")}
    torch.save(payload, alone := tmp_path / "dqn.cleanrl_model")
    inside = with_member(pong.file, tmp_path / "dqn.zip", "policy.pth", alone.read_bytes())
    (bare := tmp_path / "dqn.pkl").write_bytes(pickle.dumps(payload))
    for file in alone, inside, bare:
        assert "could run code" in refusal(file)

    with zipfile.ZipFile(pong.file) as archive:
        data = json.loads(archive.read("data"))
    data["policy_class"][":serialized:"] = base64.b64encode(bare.read_bytes()).decode()
    unread = with_member(pong.file, inside, "data", json.dumps(data))
    assert imported(unread, "pong").network.actions == tuple(PONG) and not sign.exists()
    torch.load(alone, weights_only=False)
    assert sign.exists()

    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1"))
    assert "Upgrade to 2.10" in refusal(pong.file)


@pytest.mark.peers
def test_damaged_files_are_refused(pong, tmp_path, refusal):
    whole, file = pong.file.read_bytes(), tmp_path / "dqn.zip"
    middle = len(whole) // 2
    file.write_bytes(whole[:middle])
    assert "truncated" in refusal(file)
    file.write_bytes(whole[:middle] + bytes(8) + whole[middle + 8 :])
    assert "fails its checksum" in refusal(file)


@pytest.mark.peers
def test_other_models_are_refused(tmp_path, refusal):
    import torch
    from stable_baselines3.common.torch_layers import FlattenExtractor

    diverged = slim()
    torch.nn.init.constant_(diverged.q_net.q_net[0].bias, np.nan)
    for other, cause in [
        (slim("PPO"), "such as PPO"),
        (slim(shape=(84, 84, 1)), "shape [1, 84, 84]"),
        (slim(net_arch=[8], activation_fn=torch.nn.Tanh), "Tanh"),
        (slim(normalize_images=False), "normalize_images"),
        (model(features_extractor_class=FlattenExtractor, net_arch=[]), "not NatureCNN"),
        (diverged, "NaN"),
    ]:
        other.save(tmp_path / "other.zip")
        assert cause in refusal(tmp_path / "other.zip")
    for saved, cause in [
        (diverged.policy.state_dict(), "whole .zip"),
        ({"actor.weight": torch.zeros(1)}, "it has 'actor.weight'"),
        (torch.zeros(1), "not a state dict"),
    ]:
        torch.save(saved, tmp_path / "other.pth")
        assert cause in refusal(tmp_path / "other.pth")


def test_plain_mistakes_are_refused(tmp_path, refusal, monkeypatch):
    save_flax(file := tmp_path / "dqn.cleanrl_model")
    assert "there is no file" in refusal(tmp_path / "missing.zip")
    assert "a policy file already" in refusal(zoo.locate("zoo:pong"))
    assert "no Atari game" in refusal(file, "--task", "minatar/breakout")
    assert "it has 6 actions, and atari/breakout has 4" in refusal(file, "--task", "breakout")
    assert "must name a .npz file" in refusal(file, "--out", file)
    assert "eval.episodes must be above 0" in refusal(file, "--eval.episodes", "0")
    for content, cause in (b"", "neither"), (b"version https://git-lfs.github.com", "LFS pointer"):
        file.write_bytes(content)
        assert cause in refusal(file)
    np.savez_compressed(packed := tmp_path / "packed.npz", np.zeros(10**6))
    assert "not one of Stable-Baselines3 or PyTorch" in refusal(packed)
    with file.open("wb") as sparse:
        sparse.truncate(501_000_000)
    assert "limit of 500 MB" in refusal(file)
    monkeypatch.setattr("grim_jax.importing.reading.MAX_BYTES", 10**6)
    assert "unpacks to more than" in refusal(packed)
