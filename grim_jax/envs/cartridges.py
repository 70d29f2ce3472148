"""What differs from one Atari game to another, as its ROM tells it."""

from functools import cache
from typing import NamedTuple

FIRE = 1


class Cartridge(NamedTuple):
    """Actions are ALE's numbers, from 0 to 17."""

    legal_actions: tuple[int, ...]
    """Those that an emulator accepts. Skiing has none with FIRE."""
    distinct_actions: tuple[int, ...]
    """ALE's minimal set: the game reads no others."""
    rows: int
    """The height of the screen, in pixels."""
    lives: int
    """At the start. It is 0 in a game that counts none, such as Pong."""


@cache
def cartridge(game: str) -> Cartridge:
    from ale_py import ALEInterface, LoggerMode, roms

    ALEInterface.setLoggerMode(LoggerMode.Error)
    console = ALEInterface()
    console.loadROM(str(roms.get_rom_path(game)))
    legal, distinct = (
        tuple(action.value for action in actions)
        for actions in (console.getLegalActionSet(), console.getMinimalActionSet())
    )
    return Cartridge(legal, distinct, console.getScreenDims()[0], console.lives())
