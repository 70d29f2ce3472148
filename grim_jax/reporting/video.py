"""GIFs of the LTM playing each game, before and after it learns the next."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from grim_jax.agents.evaluation import Evaluation
from grim_jax.config.schema import Config
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.engine.training import stack
from grim_jax.envs.base import Family
from grim_jax.envs.host import closing_pools
from grim_jax.envs.tasks import game_of
from grim_jax.errors import InputError
from grim_jax.execution.rescoring import family_for, policy_on, rules_of
from grim_jax.figures.pictures import picture
from grim_jax.figures.style import game_title
from grim_jax.files import replace_file
from grim_jax.pipeline.methods import own_networks
from grim_jax.pipeline.user_code import Code
from grim_jax.policy import Policy
from grim_jax.storage.folder import Folder

MAX_STEPS = 2000
SIDE, CAPTION, GAP, COLUMNS, MILLISECONDS = 252, 44, 8, 5, 80


Film = list[tuple[np.ndarray, float]]
"""Each picture of a game, with the score so far."""


def write_videos(folder: Folder, method: str, code: Code, seed: int, steps: int) -> Iterator[Path]:
    """One GIF per game. The last game has no "after", so it gets one panel."""
    config = folder.method_config(method)
    _check(steps)
    family, own = family_for(folder.spec, folder.tasks, code.families), own_networks(code.methods)
    ltms = [s for s in folder.finished() if (s.method, s.seed, s.kind) == (method, seed, "ltm")]
    if not ltms:
        raise InputError(f"{method} has no finished LTM for seed {seed}")
    ltms = [ltm for ltm in ltms if ltm.record.bytes]
    for task in folder.tasks:
        films = {
            f"after learning {game_title(ltm.task)}": episode(
                config, family, task, policy_on(folder, ltm, task, own), seed, steps
            )
            for ltm in [ltm for ltm in ltms if task in folder.turns[ltm.task].seen][:2]
        }
        if not films:
            return
        name = f"play/{method}-seed-{seed}-{game_of(task)}.gif"
        folder.write(name, _gif(films))
        yield folder.path / name


def write_policy_video(
    policy: Policy, tasks: Sequence[str], own: Sequence[Family], seed: int, steps: int, out: Path
) -> None:
    """One GIF with a panel per game."""
    config, family = rules_of(policy, tasks, own)
    config = config.override(seeds=[seed])
    if out.suffix.lower() != ".gif":
        raise InputError(f"--out must name a .gif file, not {out}")
    _check(steps)
    films = {
        game_title(task): episode(config, family, task, policy, seed, steps)
        for task in config.tasks
    }
    replace_file(out, _gif(films))


def episode(
    config: Config, family: Family, task: str, policy: Policy, seed: int, steps: int
) -> Film:
    """One game, until it ends or `steps` are taken."""
    env = family.make(game_of(task), replace(config.env, time_limit=steps + 100))
    stage = Evaluation(replace(config.eval, episodes=1, max_steps=steps), env)
    with closing_pools():
        driver, film = Driver(stage, stage_keys([seed], f"play {task}"), stack([policy])), []
        while driver.iteration < steps and np.any(driver.state.playing):
            driver.advance(driver.iteration + 1)
            seen, score = np.array(driver.state.actor.observation), np.array(driver.state.returns)
            film.append((picture(seen[0, 0], policy.spec), float(score[0, 0])))
    return film


def _check(steps: int) -> None:
    if not 1 <= steps <= MAX_STEPS:
        raise InputError(f"--steps must be from 1 to {MAX_STEPS}, not {steps}")


def _gif(films: Mapping[str, Film]) -> bytes:
    # Choosing a palette for each frame is slow, and grey pictures need none.
    grey = all((x[..., 1:] == x[..., :1]).all() for film in films.values() for x, _ in film)
    steps = range(max(map(len, films.values())))
    first, *rest = (_frame(films, t, "L" if grey else "RGB") for t in steps)
    durations = [*[MILLISECONDS] * len(rest), 1500] if rest else 1500
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return file.getvalue()


def _frame(films: Mapping[str, Film], t: int, mode: str) -> Image.Image:
    columns, height = min(len(films), COLUMNS), CAPTION + SIDE
    size = columns * (SIDE + GAP) - GAP, math.ceil(len(films) / columns) * height
    frame = Image.new(mode, size, "white")
    for i, (title, film) in enumerate(films.items()):
        image, score = film[min(t, len(film) - 1)]
        left, top = i % columns * (SIDE + GAP), i // columns * height
        panel = Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.NEAREST)
        frame.paste(panel, (left, top + CAPTION))
        caption = f"{title}\nscore {score:g}"
        ImageDraw.Draw(frame).text((left + 2, top + 2), caption, fill="black", font_size=15)
    return frame
