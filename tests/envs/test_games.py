"""Every Atari game that the package lists, on both emulators."""

import ale_py
import numpy as np
import pytest
from ale_py import roms

import grim_jax
from grim_jax.envs.atari import Atari
from grim_jax.envs.cartridges import cartridge
from grim_jax.envs.config import EnvConfig
from grim_jax.execution.runner import settled
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from grim_jax.storage.folder import Folder, sections
from grim_jax.storage.manifest import Manifest, MethodEntry

BACKENDS, NOOP, RIGHT, LEFT = ["envpool", "ale"], 0, 3, 4


def pool(game, n=1, **rules):
    return Atari().make(game, EnvConfig(**rules)).opener(np.arange(n), 1)


def returns(games, action):
    """Of each first episode, holding one action, and the lives left at the end."""
    out = games.reset()
    total, playing = np.zeros(len(out.lives)), np.ones(len(out.lives), bool)
    while playing.any():
        out = games.step(np.full(len(total), action))
        total += playing * out.reward
        playing &= ~(np.bool_(out.game_over) | np.bool_(out.out_of_time))
    return total, out.lives


def console(game):
    (plain := ale_py.ALEInterface()).setFloat("repeat_action_probability", 0)
    plain.loadROM(str(roms.get_rom_path(game)))
    plain.reset_game()
    return plain


@pytest.mark.parametrize("game", Atari().games())
@pytest.mark.system
def test_both_emulators_play_the_same_game(game):
    # envpool always plays one no-op. With a limit of 2, ale-py plays one on seed 0.
    ours = [
        Atari().make(game, EnvConfig(backend, noop_max=limit, fire="never")).opener
        for backend, limit in (("envpool", 1), ("ale", 2))
    ]
    if ours[0].config.backend == "ale":
        assert (
            cartridge(game).rows != 210 and "ale emulator" in Atari().notices(game, EnvConfig())[0]
        )
        ours[0] = ours[1]
    pools = [opener(np.array([0]), 1) for opener in ours]
    for games in pools:
        games.reset()
    for action in np.arange(18).repeat(2):
        a, b = (games.step(np.array([action])) for games in pools)
        assert (a.reward, a.lives, a.game_over) == (b.reward, b.lives, b.game_over)
    assert np.abs(np.int16(a.frame) - b.frame).max() <= 1


def test_holding_left_in_skiing_scores_what_it_does_in_plain_ale():
    plain, total = console("skiing"), 0
    while not plain.game_over():
        total += plain.act(ale_py.Action.LEFT)
    assert total < -20_000  # The skier stands still. Any action but RIGHT would reach the end.
    for backend in BACKENDS:
        games = pool("skiing", backend=backend, noop_max=1, fire="never")
        assert returns(games, LEFT)[0][0] == pytest.approx(total, abs=2)


def test_pacman_shows_its_whole_screen():
    games, plain = pool("pacman", backend="envpool", noop_max=1, fire="never"), console("pacman")
    games.reset()
    rows = games.step(np.array([NOOP])).frame[0].mean(axis=1)
    for _ in range(4):
        plain.act(NOOP)
    whole = plain.getScreenGrayscale().mean(axis=1).repeat(84).reshape(84, 250).mean(axis=1)
    assert np.corrcoef(rows, whole)[0, 1] > 0.95


@pytest.mark.parametrize("backend", BACKENDS)
def test_fire_serves_a_random_ball_in_breakout_or_none(backend):
    scores, lives = returns(pool("breakout", 24, backend=backend, time_limit=80), RIGHT)
    assert 0.15 < (scores > 0).mean() < 0.85 and lives.min() == 4
    scores, lives = returns(
        pool("breakout", 2, backend=backend, time_limit=80, fire="never"), RIGHT
    )
    assert not scores.any() and lives.min() == 5


def test_a_released_run_on_ale_keeps_its_rule_for_fire_and_its_keys(tmp_path):
    config = grim_jax.preset("atari-smoke", env={"backend": "ale"})
    stored = {name: value for name, value in sections(config).items() if name != "env.fire"}
    methods = {"grim": MethodEntry("gan", False, stored, [])}
    released = Folder(
        tmp_path, Manifest(tasks=list(config.tasks), spec=config.spec, methods=methods)
    )
    old, new = (
        settled(config, (), folder)[0] for folder in (released, Folder(tmp_path, Manifest()))
    )
    assert (old.env.fire, new.env.fire) == ("before-noops", "after-noops")
    old_key, new_key = (plan(MethodTable(c, {}).recipe("none"))[0].key for c in (old, new))
    assert old_key == "random-5c653f61c940bd2b" != new_key
    assert not returns(
        pool("breakout", 8, backend="ale", time_limit=80, fire="before-noops"), RIGHT
    )[0].any()
