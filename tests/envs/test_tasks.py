import pytest
from hypothesis import given
from hypothesis import strategies as st

from grim_jax import InputError
from grim_jax.envs.tasks import task_name

SPELLINGS = {
    "atari/pong": ["Pong-v5", "ALE/Pong-v5", "PongNoFrameskip-v4", " pong "],
    "atari/road_runner": ["atari/road-runner", "RoadRunner-v5", "RoadRunnerDeterministic-v4"],
    "atari/jamesbond": ["JamesBond-v5", "atari/james_bond"],
    "minatar/breakout": ["Breakout-MinAtar", "MinAtar/Breakout-v1", "minatar-breakout"],
    "minatar/space_invaders": ["SpaceInvaders-MinAtar", "minatar/space-invaders"],
}
PAIRS = [(task, spelling) for task, more in SPELLINGS.items() for spelling in [task, *more]]


@pytest.mark.parametrize(("task", "spelling"), PAIRS)
def test_usual_spellings(task, spelling):
    assert task_name(spelling) == task_name(spelling.upper()) == task


@given(st.text(max_size=20) | st.sampled_from([spelling for _, spelling in PAIRS]))
def test_any_text_is_a_task_or_is_refused(text):
    try:
        task = task_name(text)
    except InputError as error:
        assert repr(text) in str(error)
    else:
        assert task_name(task) == task
