"""Several orders of one run's games. Each is a run of its own, and they share one store."""

import itertools
import math
import random
from dataclasses import replace
from pathlib import Path

from grim_jax.config.schema import Config
from grim_jax.errors import InputError
from grim_jax.storage.folder import Folder, first_order


def later_orders(config: Config, out: Path) -> list[tuple[Config, Path]]:
    """Each order after the one listed, with its folder. More orders never change the first ones."""
    games, listed = len(config.tasks), tuple(range(len(config.tasks)))
    if config.orders > math.factorial(games):
        raise InputError(f"{games} games have only {math.factorial(games)} orders")
    if config.orders > 1 and first_order(out):
        raise InputError(f"{out} is one order of {first_order(out)}: give orders to that run")
    shuffler, orders = random.Random(0), {listed: None}
    while len(orders) < config.orders:  # Only `random()` is promised to stay the same in Python.
        orders[tuple(sorted(listed, key=lambda _: shuffler.random()))] = None
    found = []
    for number, order in enumerate(itertools.islice(orders, 1, None), 2):
        tasks, teachers = tuple(config.tasks[i] for i in order), config.teachers
        teachers = tuple(teachers[i] for i in order) if len(teachers) == games else teachers
        shuffled = replace(config, tasks=tasks, teachers=teachers, orders=1)
        found.append((shuffled, out / "orders" / str(number)))
    return found


def all_orders(first: Folder) -> list[Folder]:
    """That run, then the other orders that it holds."""
    paths = [path.parent for path in first.path.glob("orders/*/manifest.json")]
    ours = sorted(filter(first_order, paths), key=lambda path: int(path.name))
    return [first, *map(Folder.open, ours)]
