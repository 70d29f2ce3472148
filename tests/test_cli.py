"""Bad input to the command: exit status 2, one message, and nothing written."""

import subprocess
import sys

import pytest

from tests.toys import refused

FILES = {
    "broken.toml": "tasks = [",
    "empty.toml": "",
    "key.toml": "[ltm]\nalpah = 0.5",
    "code.toml": 'methods = ["mine.py:vae"]',
    "script.toml": '[variants."<script>"]\nbase = "grim"',
    "formula.toml": '[variants."=1+1"]\nbase = "grim"',
    "path.toml": '[variants."../x"]\nbase = "grim"',
    "loop.toml": 'methods = ["a"]\n[variants.a]\nbase = "a"',
    "taken.toml": '[variants.grim]\nbase = "none"',
    "shared.toml": '[variants.a]\nbase = "grim"\neval.episodes = 1',
    "fixed.toml": 'methods = ["a"]\n[variants.a]\nbase = "grim"\nltm.alpha = 0.1',
    "mine.py": "vae = 3",
    "crash.py": "import nothing_of_the_kind",
}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("smok", "Did you mean 'smoke'"),
        ("smoke --tasks minatar/brekout", "Did you mean 'minatar/breakout'"),
        ("atari-smoke --tasks pnog", "unknown game 'pnog'"),
        ("smoke --tasks minatar/breakout atari/pong", "one family"),
        ("smoke --tasks atari/pong", "other networks"),
        ("smoke --methods grin", "Did you mean 'grim'"),
        ("smoke --ltm.alpah 0.5", "Did you mean '--ltm.alpha'"),
        ("smoke --ltm.alpha 1.5", "ltm.alpha must be at most 1"),
        ("smoke --ltm.alpha nan", "ltm.alpha must be a finite number"),
        ("smoke --teacher.steps 0", "teacher.steps must be above 0"),
        ("smoke --teacher.steps 2.5", "whole number"),
        ("smoke --teacher.steps 3e9", "at most 2,000,000,000"),
        ("smoke --seeds -1", "seeds must be at least 0"),
        ("smoke --seeds 1 1", "seeds lists 1 twice"),
        ("--ltm.alpha 0.1 0.2 0.3 smoke", "one for each of the 2 games"),
        ("smoke --seeds 0-4000000000", "the limit is 1,024"),
        ("smoke --ltm.alpha 0.1 0.2 0.3", "one for each of the 2 games"),
        ("smoke --methods grim-plus --ltm.targets raw", "would ignore your raw"),
        ("smoke --methods grim grim-plus --ltm.targets raw", "would ignore your raw"),
        ("smoke --methods repr --generator.beta 5", "would ignore your 5"),
        ("fixed.toml --ltm.alpha 0.9", "would ignore your 0.9"),
        ("smoke --generator.hidden 1e9", "Lower generator.hidden"),
        ("atari-smoke --env.fire before-noops", "set env.backend to ale"),
        ("smoke --seeds", "seeds is empty"),
        ("smoke --ltm.targets fancy", "raw, standard, advantage"),
        ("smoke --teacher.batch-size 100", "must divide"),
        ("smoke --ltm.network.kernels 11", "do not fit"),
        ("smoke --generator.feature-layer 3", "only 2 hidden layers"),
        ("atari-smoke --env.noop-max 0", "env.noop_max"),
        ("paper --teacher.steps 1000", "teacher.learning_starts"),
        ("paper --teacher.replay-size 2e9 --teacher.steps 2e9", "Lower teacher.replay_size"),
        ("paper --ltm.pool-size 1e8", "Lower ltm.pool_size"),
        ("smoke --teachers absent", "no run folder or policy file"),
        ("smoke --teachers empty.toml", "one per game"),
        ("smoke --teachers empty.toml key.toml", "empty.toml"),
        ("missing.toml", "missing.toml: No such file"),
        ("broken.toml", "broken.toml"),
        ("empty.toml", "no settings"),
        ("key.toml", "Did you mean 'ltm.alpha'"),
        ("code.toml", "a config never runs code"),
        ("script.toml", "cannot name a method"),
        ("formula.toml", "cannot name a method"),
        ("path.toml", "cannot name a method"),
        ("loop.toml", "its own base"),
        ("taken.toml", "built-in"),
        ("shared.toml", "cannot set eval.episodes"),
        ("smoke --methods absent.py:vae", "no Python file absent.py"),
        ("smoke --methods mine.py", "FILE.py:NAME"),
        ("smoke --methods mine.py:gan", "defines no 'gan'"),
        ("smoke --methods mine.py:vae", "not a grim_jax.Method"),
        ("smoke --methods crash.py:vae", "crash.py, line 1"),
    ],
)
def test_bad_input(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    assert message in refused(capsys, "run", *arguments.split(), "--out", "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("thesis.tex", "mine", "thesis.tex"),
        ("config.toml", "mine", "config.toml"),
        ("manifest.json", '{"name": "an app"}', "not a grim_jax run folder"),
        ("manifest.json", '{"format_version": 99}', "upgrade"),
    ],
)
def test_someone_elses_folder_is_left_alone(name, text, message, tmp_path, capsys):
    (tmp_path / name).write_text(text)
    assert message in refused(capsys, "run", "smoke", "--out", str(tmp_path))
    assert "is a file" in refused(capsys, "run", "smoke", "--out", str(tmp_path / name))
    assert str(tmp_path) in refused(capsys, "report", str(tmp_path))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, text)]


def test_help_lists_every_setting_without_importing_jax():
    command = [sys.executable, "-X", "importtime", "-m", "grim_jax", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--teacher.learning-starts N" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "grim_jax.cli" in imported and "jax" not in imported
