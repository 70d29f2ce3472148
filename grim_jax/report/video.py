"""GIFs of the LTM playing each game, before and after it learns the next."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from grim_jax.agents.evaluation import Evaluation
from grim_jax.config.files import base_preset
from grim_jax.config.schema import Config
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.engine.training import stack
from grim_jax.envs.emulators import closing_pools
from grim_jax.envs.make import make_env
from grim_jax.errors import InputError
from grim_jax.policy import Policy
from grim_jax.report.figures import game_title, picture
from grim_jax.storage.folder import Folder, replace_file

MAX_STEPS = 2000
SIDE, CAPTION, GAP, MILLISECONDS = 252, 44, 8, 80


Film = list[tuple[np.ndarray, float]]
"""Each observation of a game, with the score so far."""


def write_videos(folder: Folder, method: str, seed: int, steps: int) -> Iterator[Path]:
    """One GIF per game. The last game has no "after", so it gets one panel."""
    config = folder.method_config(method)
    _check(config, steps)
    ltms = [s for s in folder.finished() if (s.method, s.seed, s.kind) == (method, seed, "ltm")]
    if not ltms:
        raise InputError(f"{method} has no finished LTM for seed {seed}")
    for i, learnt in enumerate(ltms):
        films = {
            f"after learning {game_title(ltm.task)}": episode(
                config, learnt.task, folder.policy(ltm), seed, steps
            )
            for ltm in ltms[i : i + 2]
        }
        name = f"play/{method}-seed-{seed}-{learnt.task.partition('/')[2]}.gif"
        folder.write(name, _gif(films))
        yield folder.path / name


def write_policy_video(
    policy: Policy, tasks: Sequence[str], seed: int, steps: int, out: Path
) -> None:
    """One GIF with a panel per game, under the usual rules of the policy's family."""
    config = base_preset(policy.spec).override(tasks=tasks, seeds=[seed])
    if config.spec != policy.spec:
        raise InputError(f"a {policy.spec.family} policy cannot play {config.tasks[0]}")
    if out.suffix.lower() != ".gif":
        raise InputError(f"--out must name a .gif file, not {out}")
    _check(config, steps)
    films = {game_title(task): episode(config, task, policy, seed, steps) for task in config.tasks}
    replace_file(out, _gif(films))


def episode(config: Config, task: str, policy: Policy, seed: int, steps: int) -> Film:
    """One game, until it ends or `steps` are taken."""
    env = make_env(task, replace(config.env, time_limit=steps + 100))
    stage = Evaluation(replace(config.eval, episodes=1, max_steps=steps), env)
    with closing_pools():
        driver, film = Driver(stage, stage_keys([seed], f"play {task}"), stack([policy])), []
        while driver.iteration < steps and np.any(driver.state.playing):
            driver.advance(driver.iteration + 1)
            seen, score = np.array(driver.state.actor.observation), np.array(driver.state.returns)
            film.append((seen[0, 0], float(score[0, 0])))
    return film


def _check(config: Config, steps: int) -> None:
    if not 1 <= steps <= MAX_STEPS:
        raise InputError(f"--steps must be from 1 to {MAX_STEPS}, not {steps}")
    if config.spec.family == "gym":
        raise InputError(
            "classic control observations are not pictures, so there is nothing to draw"
        )


def _gif(films: Mapping[str, Film]) -> bytes:
    first, *rest = (_frame(films, t) for t in range(max(map(len, films.values()))))
    durations = [*[MILLISECONDS] * len(rest), 1500] if rest else 1500
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return file.getvalue()


def _frame(films: Mapping[str, Film], t: int) -> Image.Image:
    frame = Image.new("RGB", (len(films) * (SIDE + GAP) - GAP, CAPTION + SIDE), "white")
    for i, (title, film) in enumerate(films.items()):
        (state, score), left = film[min(t, len(film) - 1)], i * (SIDE + GAP)
        panel = Image.fromarray(picture(state)).resize((SIDE, SIDE), Image.Resampling.NEAREST)
        frame.paste(panel, (left, CAPTION))
        caption = f"{title}\nscore {score:g}"
        ImageDraw.Draw(frame).text((left + 2, 2), caption, fill="black", font_size=15)
    return frame
