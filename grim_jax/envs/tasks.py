"""The names of games. Every usual spelling leads to one name, such as `atari/road_runner`."""

import re

from grim_jax.errors import unknown
from grim_jax.spec import SPECS, Spec

_MINATAR = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
_CLASSIC = {"mountaincar": "gym/MountainCar-v0", "acrobot": "gym/Acrobot-v1"}
_NEED_TWO_PLAYERS = ("combat", "joust", "maze_craze", "warlords")


def task_name(spelling: str) -> str:
    """The task that `spelling` names. A bare name such as Breakout is the Atari game."""
    text = re.sub(r"(noframeskip|deterministic)?[-_]v\d+$", "", spelling.strip().lower())
    text = re.sub(r"^(.*)[-_]minatar$|^minatar[-_](.*)$", r"minatar/\1\2", text)
    family, _, game = text.rpartition("/")
    if family in ("", "gym") and _letters(game) in _CLASSIC:
        return _CLASSIC[_letters(game)]
    family = "atari" if family in ("", "ale") else family
    known = [*(f"minatar/{name}" for name in _MINATAR), *_CLASSIC.values()]
    if family != "minatar":
        known += _atari_tasks()
    for task in known:
        if _letters(task) == _letters(f"{family}/{game}"):
            return task
    raise unknown("game", spelling, known, "Games are named like minatar/breakout or atari/pong.")


def spec_of(task: str) -> Spec:
    return SPECS[task.partition("/")[0]]


def _atari_tasks() -> list[str]:
    from ale_py.roms import get_all_rom_ids

    return [f"atari/{game}" for game in get_all_rom_ids() if game not in _NEED_TWO_PLAYERS]


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name)
