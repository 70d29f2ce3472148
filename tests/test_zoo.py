import jax
import pytest
from PIL import Image

import grim_jax
from grim_jax import zoo
from grim_jax.cli import main
from grim_jax.execution.runner import prepare
from grim_jax.pipeline.teach import Pretrained
from grim_jax.pipeline.user_code import Code
from grim_jax.storage.agents import read_agent
from tests.toys import refused


def test_each_teacher_is_small_names_its_game_and_is_listed(capsys):
    assert main(["zoo"]) == 0
    *lines, agent = capsys.readouterr().out.splitlines()
    listed = [line.split()[0] for line in lines if "zoo:" in line]
    assert agent.endswith("zoo:ten-games")
    assert sorted(listed) == [f"zoo:{game}" for game in zoo.games()] and len(listed) == 10
    for name in listed:
        assert zoo.locate(name).stat().st_size < 1e6
        assert grim_jax.load_policy(name).origin.tasks == (name.replace("zoo:", "atari/"),)


def test_names_as_people_type_them(capsys, tmp_path):
    assert zoo.locate("ZOO:Space-Invaders") == zoo.locate("zoo:atari/space_invaders")
    assert "Did you mean 'breakout'" in refused(capsys, "play", "zoo:brekout")
    run = ["run", "atari-smoke", "--out", tmp_path, "--teachers"]
    assert "does not play atari/pong" in refused(capsys, *run, "zoo:boxing", "zoo:pong")
    assert "Atari teachers alone" in refused(capsys, "run", "smoke", *run[2:], "zoo")


def test_the_zoo_teaches_what_it_has_whatever_their_networks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(
        'preset = "atari-smoke"\nteachers = ["zoo"]\ntasks = ["pong", "breakout", "qbert"]'
    )
    stages = prepare(grim_jax.preset(tmp_path / "mine.toml"), tmp_path / "out", Code()).stages
    teachers = [node for node, _ in stages if node.kind == "teacher"]
    assert [isinstance(node.part, Pretrained) for node in teachers] == [True, True, False]
    assert len({node.network for node in teachers}) == 3


def test_a_teacher_is_played_and_scored_with_no_other_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["play", "zoo:space_invaders", "--steps", "30"]) == 0
    with Image.open("space_invaders.gif") as film:
        assert film.n_frames > 1
    policy = grim_jax.load_policy("zoo:breakout")
    scores = grim_jax.evaluate(policy, eval={"episodes": 4, "max_steps": 400})
    assert scores["task"].tolist() == ["atari/breakout"] and scores["mean_return"][0] > 4
    with pytest.raises(grim_jax.InputError, match="env and eval settings alone"):
        grim_jax.evaluate(policy, ltm={"alpha": 0.1})


def test_the_agent_knows_the_ten_games_in_a_third_of_their_teachers_bytes():
    def size(tree):
        return sum(leaf.nbytes for leaf in jax.tree.leaves(tree))

    policy, agent = grim_jax.load_policy("ZOO:Ten_Games"), read_agent("zoo:ten-games").agent
    assert sorted(policy.origin.tasks) == [f"atari/{game}" for game in zoo.games()]
    teachers = [grim_jax.load_policy(f"zoo:{game}") for game in zoo.games()]
    assert size([policy, agent.memories["generator"][1]]) <= size(teachers) / 3


@pytest.mark.system
def test_the_agent_plays_and_can_be_taught_another(tmp_path):
    policy = grim_jax.load_policy("zoo:ten-games")
    brief = {"episodes": 4, "max_steps": 300}
    assert grim_jax.evaluate(policy, tasks=["boxing"], eval=brief)["mean_return"][0] > 2
    config = grim_jax.preset("atari10", start_from="zoo:ten-games", tasks=["atari/qbert"])
    ltm = prepare(config, tmp_path, Code()).stages[-1][0]
    assert ltm.tasks == (*policy.origin.tasks, "atari/qbert")
