"""The names of games. Every usual spelling leads to one name, such as `atari/road_runner`."""

import re
from collections.abc import Iterable

from grim_jax.errors import unknown
from grim_jax.spec import SPECS

NAME = r"[A-Za-z][A-Za-z0-9_.-]{0,63}"
"""Of a user's family or game. It is harmless in a path, a page or a spreadsheet."""
_GAMES = {
    "minatar": ["asterix", "breakout", "freeway", "seaquest", "space_invaders"],
    "gym": ["MountainCar-v0", "Acrobot-v1"],
}
_NEED_TWO_PLAYERS = ("combat", "joust", "maze_craze", "warlords")


def task_name(spelling: str, near: str = "atari") -> str:
    """The task that `spelling` names. One of a user's family is checked once its code is known.

    A bare name such as Breakout is the game of the family `near`, or else the Atari game.
    """
    if near in _GAMES and (task := named(spelling, near, _GAMES[near])):
        return task
    text = re.sub(r"(noframeskip|deterministic)?[-_]v\d+$", "", spelling.strip().lower())
    text = re.sub(r"^(.*)[-_]minatar$|^minatar[-_](.*)$", r"minatar/\1\2", text)
    family, _, game = text.rpartition("/")
    for classic in _GAMES["gym"] if family in ("", "gym") else []:
        if _letters(game) == _letters(classic.partition("-")[0]):
            return f"gym/{classic}"
    family = "atari" if family in ("", "ale") else family
    if family in SPECS and (task := named(game, family, games_of(family))):
        return task
    if family not in SPECS and re.fullmatch(f"{NAME}/{NAME}", spelling.strip()):
        return spelling.strip()
    families = _GAMES if family == "minatar" else SPECS
    known = [f"{name}/{game}" for name in families for game in games_of(name)]
    raise unknown("game", spelling, known, "Games are named like minatar/breakout or atari/pong.")


def named(spelling: str, family: str, games: Iterable[str]) -> str | None:
    """The family's task that `spelling` names, with or without the family."""
    wanted = _letters(spelling.strip()).removeprefix(_letters(f"{family}/"))
    return next((f"{family}/{game}" for game in games if _letters(game) == wanted), None)


def game_of(task: str) -> str:
    return task.partition("/")[2]


def games_of(family: str) -> list[str]:
    """Those of a built-in family."""
    if family in _GAMES:
        return _GAMES[family]
    from ale_py.roms import get_all_rom_ids

    return [game for game in get_all_rom_ids() if game not in _NEED_TWO_PLAYERS]


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
