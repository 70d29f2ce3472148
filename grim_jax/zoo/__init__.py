"""The trained Atari teachers that ship with the package, their scores, and the ten-game agent."""

import csv
import os
from pathlib import Path

from grim_jax.errors import unknown

FOLDER = Path(__file__).parent
PREFIX = "zoo:"
AGENT = FOLDER / "agents/ten-games.npz"
PROTOCOL = (
    "Protocol: means of 30 whole episodes at epsilon 0.05, with 18 actions, 4 frames a step and\n"
    "up to 30 no-ops. One column has sticky actions, with a chance of 0.25.\n"
    "FIRE is when the emulator presses it to start a game."
)


def games() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.npz"))


def is_named(path: str | os.PathLike[str]) -> bool:
    """Whether this names the zoo or one of its files. A user's own run or file comes first."""
    name = os.fspath(path)
    if name.lower() == "zoo":
        return not Path(name, "manifest.json").exists() and not Path(name).is_file()
    return name.lower().startswith(PREFIX) and not Path(name).exists()


def locate(path: str | os.PathLike[str]) -> Path:
    """The policy file that a user means by a path, or by a name such as `zoo:krull`."""
    if not is_named(path):
        return Path(path).expanduser()
    wanted = os.fspath(path).lower().removeprefix(PREFIX).removeprefix("atari/")
    files = {file.stem: file for file in [*sorted(FOLDER.glob("*.npz")), AGENT]}
    for name, file in files.items():
        if _letters(wanted) == _letters(name):
            return file
    raise unknown("zoo teacher", wanted, list(files), "grim-jax zoo lists them.", cutoff=0)


def steps(name: str) -> int | None:
    """The game steps that trained a teacher, such as `zoo:krull`. None for the agent."""
    return None if (file := locate(name)) == AGENT else int(_facts()[file.stem]["steps"])


def listing() -> str:
    """Each teacher's score, as `experiments/zoo/train.py` measured it, and the protocol."""
    rows = [["teacher", "score", "standard error", "with sticky actions", "steps", "FIRE"]]
    for game, row in _facts().items():
        scores = [f"{float(row[name]):,.1f}" for name in ("score", "score_error", "sticky")]
        rows.append([PREFIX + game, *scores, f"{int(row['steps']):,}", row["fire"]])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
    agent = f"One network plays all ten, and --start-from teaches it more: {PREFIX}{AGENT.stem}"
    return "\n".join([*lines, "", PROTOCOL, "", agent])


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name))


def _facts() -> dict[str, dict[str, str]]:
    with open(FOLDER / "scores.csv", encoding="utf-8", newline="") as file:
        return {row["game"]: row for row in csv.DictReader(file)}
