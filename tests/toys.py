"""Games whose values are known, and a config small enough to run them in moments."""

from dataclasses import dataclass
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

import grim_jax
from grim_jax.cli import main
from grim_jax.engine.driver import Driver, stage_keys
from grim_jax.envs import families
from grim_jax.envs.compiled import CompiledEnv, Game
from grim_jax.networks.config import NetworkConfig
from grim_jax.spec import MINATAR, Spec

A, B, C = "minatar/breakout", "minatar/space_invaders", "minatar/freeway"
TINY = NetworkConfig(channels=(), kernels=(), strides=(), hidden=(16,))
TWO_STATES = Spec("toy", (2,), "bool", actions=2)


@dataclass(frozen=True)
class StayOrLeave(Game):
    """In state 0, action 0 pays 1 and stays, and action 1 leads to state 1. From there the game
    ends, paying 1 or 0.5. Its last observation looks like state 0, to expose any bootstrapping.
    """

    spec: Spec = TWO_STATES

    def start(self, key):
        return jnp.int32(0)

    def move(self, state, key, action):
        reward = jnp.array([[1.0, 0.0], [1.0, 0.5]])[state, action]
        return jnp.where(state == 0, action, 0), reward, state == 1

    def observe(self, state):
        return jnp.arange(2) == state


@dataclass(frozen=True)
class ShortOrLong(Game):
    """Pays 1 a step. Half of its episodes last 5 steps, and half 500."""

    spec: Spec = TWO_STATES

    def start(self, key):
        return jnp.where(jax.random.bernoulli(key), 5, 500)

    def move(self, left, key, action):
        return left - 1, jnp.float32(1), left == 1

    def observe(self, left):
        return jnp.zeros(2, bool)


@dataclass(frozen=True)
class Signal(Game):
    """Ten rounds in MinAtar's shape. One of 6 cells is lit, and its action pays 1.

    Every game lights channel 9 alike but wants other actions, so one overwrites another unless
    the network heeds the game's own channel.
    """

    channel: int
    spec: Spec = MINATAR

    def start(self, key):
        return jax.random.randint(key, (), 0, 6), jnp.int32(0)

    def move(self, state, key, action):
        cell, rounds = state
        reward = (action == (cell + self.channel) % 6).astype(jnp.float32)
        return ((cell + 1) % 6, rounds + 1), reward, rounds == 9

    def observe(self, state):
        board = jnp.zeros(self.spec.shape, bool).at[0, 0, self.channel].set(True)
        return board.at[state[0], :, 9].set(True)


def use_games(games, patch):
    class Toys(families.Compiled):
        def make(self, game, config):
            return CompiledEnv(games[f"minatar/{game}"], 100)

    patch(families, "BUILT_IN", families.BUILT_IN | {"minatar": Toys(MINATAR, None)})


def constant_generator(**changes):
    functions = {
        "init": lambda key, context: ({"mean": jnp.zeros(context.spec.shape)}, ()),
        "step": lambda params, state, key, context: (params, state, {}),
        "sample": lambda params, key, n, spec: jnp.zeros((n, *spec.shape), bool),
    }
    return grim_jax.Method(generator=SimpleNamespace(**functions | changes))


def toy_config(**changes):
    network = {"channels": [], "kernels": [], "strides": [], "hidden": [32], "layer_norm": "none"}
    teacher = {"steps": 8192, "window": 2048, "envs": 16, "rollout": 4, "batch_size": 32}
    teacher |= {"discount": 0.0, "optimiser": "adam", "final_epsilon": 1.0, "network": network}
    config = grim_jax.preset("smoke").override(
        methods=["grim"],
        teacher=teacher,
        ltm={"steps": 4800, "window": 1600, "eval_period": 2400, "network": network},
        generator={"steps": 5, "states": 64, "pool_size": 64, "hidden": [8], "critic_hidden": [8]},
        eval={"episodes": 16, "max_steps": 20},
    )
    return config.override(changes)


def run(out, own=None, **changes):
    return grim_jax.run(toy_config(**changes), out, methods=own, quiet=True)


def stored(out):
    """When each finished stage was written."""
    return {path.parent: path.stat().st_mtime_ns for path in out.glob("stages/*/*/record.json")}


def drive(stage, seeds=(0,), inputs=None):
    return Driver(stage, stage_keys(seeds, "test"), inputs)


def same_bits(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))


def refused(capsys, *argv):
    """The one line with which the command refuses these arguments."""
    capsys.readouterr()
    assert main([str(word) for word in argv]) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1
    return err
