"""A mistake in a user's part: exit status 2, one message with their line, and no training."""

from pathlib import Path

import pytest

from grim_jax.cli import main
from grim_jax.envs import gymnasium
from tests.toys import refused

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
FLAGS = {"corridor": "--families {}:corridor", "catch": "--families {}:balls"}


@pytest.mark.parametrize(
    ("name", "old", "new", "message", "line"),
    [
        ("mas", "def penalty", "def cost", "no `penalty`", "def __init__"),
        ("mas", "sum(jax.tree.leaves(terms))", "jnp.ones(2)", "float32 scalar", "def penalty"),
        ("mas", 'kept["anchor"]', 'kept["centre"]', "KeyError", "centre"),
        ("mas", '"anchor": ltm.params', '"anchor": "text"', "must return arrays", "def update"),
        (
            "mas",
            "MemoryAwareSynapses(strength=1.0)",
            "MemoryAwareSynapses",
            "is a class",
            "def __init",
        ),
        ("kl", "softmax(labels))", "softmax(labels)).mean()", "of shape (2,)", "def loss"),
        ("kl", "self.temperature)", "self.temperature) > 0", "not bool", "def label"),
        (
            "kl",
            "return reference",
            "assert reference.sum()\n        return reference",
            "Tracer",
            "assert",
        ),
        (
            "residual",
            "actions=6",
            "actions=5",
            "of shape (2, 6)",
            "@nn.compact\n    def __call__(self, x):\n        x =",
        ),
        ("residual", "x + nn.Dense(x.shape[-1])", "x + nn.Dense(7)", "broadcast", "Dense(7)"),
        (
            "residual",
            "nn.LayerNorm()",
            "nn.BatchNorm(False)",
            "params alone",
            "@nn.compact\n    def __call__(self, x):\n        x =",
        ),
        ("sarsa", ', state, {"loss": value}', ", state", "(params, state, metrics)", "def step"),
        (
            "sarsa",
            "categorical(key, q / TEMPERATURE)",
            "normal(key, q.shape[:1])",
            "int32",
            "def act",
        ),
        ("vae", "spec.quantise(nn.sigmoid(logits))", "logits", "must return bool", "def sample"),
        ("corridor", "gym.spaces.Discrete(2)", "gym.spaces.Box(-1, 1)", "discrete", "def __init__"),
        ("corridor", "1 if action else -1", "1 / 0", "ZeroDivisionError", "1 / 0"),
        ("corridor", "(0, 8), False, {}", "(0, 8), {}", "truncated", "def step"),
        ("corridor", "MultiBinary(11)", "MultiBinary(12)", "has shape (11,)", "def reset"),
        (
            "catch",
            "SimpleNamespace(n=3)",
            "SimpleNamespace(low=-1)",
            "discrete",
            "def action_space",
        ),
        ("catch", 'params["prize"]', 'params["reward"]', "KeyError", 'params["reward"]'),
        ("catch", "reward, done, {}", "jnp.ones(2), done, {}", "reshape", "def step"),
    ],
)
def test_a_mistake_is_named(name, old, new, message, line, tmp_path, capsys):
    text = (EXAMPLES / f"{name}.py").read_text()
    assert old in text
    (path := tmp_path / "mine.py").write_text(text := text.replace(old, new))
    flags = FLAGS.get(name, f"--methods {{}}:{name}").format(path).split()
    said = refused(capsys, "run", "smoke", "--out", tmp_path / "out", *flags)
    number = text[: text.index(line)].count("\n") + 1
    assert message in said and f"mine.py, line {number})" in said
    assert not (tmp_path / "out").exists()


def test_an_exception_in_an_env_during_a_run_ends_it_with_the_users_line(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(gymnasium, "TRIAL_STEPS", 0)
    text = (EXAMPLES / "corridor.py").read_text().replace("1 if action else -1", "1 / 0")
    (path := tmp_path / "mine.py").write_text(text)
    command = ["run", "smoke", "--out", str(tmp_path / "out"), "--families", f"{path}:corridor"]
    assert main([*command, "--methods", "none"]) == 2
    said, number = capsys.readouterr().err, text[: text.index("1 / 0")].count("\n") + 1
    assert f"division by zero (mine.py, line {number})" in said and "Traceback" not in said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--families corridor.py:corridor --methods grim-plus", "use grim or repr"),
        ("--families corridor.py:corridor --tasks corridor/lift", "Did you mean 'corridor/left'"),
        ("--tasks corridor/left", "--families FILE.py:NAME"),
        ("--families mas.py:mas", "no family of games"),
        ("--methods residual.py:residual --generator.feature-layer 9", "Set it from 1 to 3"),
    ],
)
def test_what_cannot_work_is_refused_with_what_would(flags, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    assert message in refused(capsys, "run", "smoke", "--out", tmp_path / "out", *flags.split())
