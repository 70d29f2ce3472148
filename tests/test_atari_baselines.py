"""The baselines and the large presets on real Atari, at toy length."""

import pytest

import grim_jax
from grim_jax.cli import main
from grim_jax.storage.checkpoints import Checkpoints

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("no_page")]
SLIM = {"channels": [4, 4, 4], "hidden": [16]}
TOY = {
    "ltm": {"steps": 40, "window": 40, "eval_period": 40, "envs": 2, "batch_size": 4}
    | {"update_period": 8, "normalisation_states": 32, "pool_size": 16, "network": SLIM},
    "generator": {"states": 64},
    "tiles": {"steps": 2, "codes": 16, "choices": 8, "width": 8, "batch_size": 4, "places": 2},
    "eval": {"episodes": 1, "max_steps": 10},
}


@pytest.mark.parametrize("method", ["finetune", "clear", "packnet", "progress-compress"])
def test_a_baseline_resumes_and_runs_two_cycles(method, tmp_path, monkeypatch):
    def save_and_stop(self, *arguments):
        in_ltm = self._path.match(unfinished)
        if in_ltm and list(tmp_path.glob("stages/ltm-*/seed-0")):
            save(self, *arguments)
            raise KeyboardInterrupt

    save, unfinished = Checkpoints.save, "stages/ltm-*/batch-*"
    line = ["run", "atari-smoke", "--methods", method, "--out", str(tmp_path), "--cycles", "2"]
    line += ["--seeds", "0", "--eval.max-steps", "10", "--eval.episodes", "1", "--teachers", "zoo"]
    line += ["--baseline.steps", "200", "--baseline.reservoir", "32", "--ewc.states", "32"]
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        assert main([*line, "--checkpoint-seconds", "0"]) == 130
    assert list(tmp_path.glob(unfinished))
    assert main(line) == 0
    run = grim_jax.load(tmp_path)
    turns = ["atari/pong", "atari/boxing", "atari/pong#2", "atari/boxing#2"]
    assert run.stages.query("stage == 'ltm'")["train_task"].tolist() == turns
    assert run.summary["final"].notna().all() and not list(tmp_path.glob(unfinished))


def test_cora_passes_through_every_kind_of_stage(tmp_path):
    teacher = {"steps": 32, "window": 32, "eval_period": 32, "envs": 2, "rollout": 4}
    config = grim_jax.preset("cora", teacher=teacher | {"batch_size": 4, "network": SLIM}, **TOY)
    less = {"tasks": config.tasks[:2], "cycles": 2, "baseline.reservoir": 32, "ewc.states": 32}
    run = grim_jax.run(config.override(less), tmp_path, quiet=True)
    kinds = {"random", "teacher", "ltm", "reservoir", "column", "fisher", "generator"}
    assert set(run.stages["stage"]) == kinds and run.summary["final"].notna().all()

    shelf = run.generator("grim-plus", 0, after=f"{config.tasks[0]}#2").params
    assert len(shelf["codebook"]) == 2  # A game that is met again takes its own place.


def test_an_agent_with_a_generator_for_each_game_learns_one_more(tmp_path):
    config = grim_jax.preset("atari10", tasks=["atari/pong"], **TOY)
    agent = grim_jax.export(grim_jax.run(config, tmp_path / "one"), tmp_path / "agent.npz")
    more = config.override(tasks=["atari/krull"], start_from=str(agent))
    later = grim_jax.run(more, tmp_path / "two")
    assert later.summary["task"].tolist() == ["atari/pong", "atari/krull"]
    assert later.training.query("metric == 'rehearsal'")["value"].gt(0).any()
