"""One test for each protocol, over every implementation: ours, and the manual's examples."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax.consolidation.objectives import OwnObjective, SquaredError
from grim_jax.envs import host
from grim_jax.envs.config import EnvConfig
from grim_jax.envs.families import BUILT_IN
from grim_jax.networks.own import OwnNetwork
from grim_jax.networks.trainee import Trainee
from grim_jax.pipeline.footprint import bytes_by_setting
from grim_jax.pipeline.methods import MethodTable
from grim_jax.pipeline.plan import plan
from grim_jax.pipeline.user_code import References
from grim_jax.spec import MINATAR
from tests.toys import TINY, A, B, C, toy_config

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
CODE = References(
    [f"{EXAMPLES}/{name}.py:{name}" for name in ("mas", "kl", "residual", "sarsa", "vae")],
    [
        f"{EXAMPLES}/{name}"
        for name in ("corridor.py:corridor", "corridor.py:control", "catch.py:balls")
    ],
).load()
KEY = jax.random.key(0)


@pytest.mark.parametrize(
    "objective",
    [
        *map(SquaredError, ["raw", "standard", "advantage"]),
        OwnObjective(CODE.methods["kl"].objective),
    ],
)
def test_an_objective_keeps_the_greedy_action_and_is_least_at_its_labels(objective):
    q = 3 + np.random.default_rng(0).normal(size=(9, 6)).astype("float32")
    labels = objective.label(q, objective.statistics(q))
    assert (labels.argmax(1) == q.argmax(1)).all() and objective.raw == np.allclose(labels, q)
    np.testing.assert_allclose(objective.loss(labels, labels), np.zeros(9), atol=1e-5)
    assert (objective.loss(labels[:, ::-1], labels) > 1e-3).all()


@pytest.mark.parametrize(
    "network", [TINY, Trainee(TINY, MINATAR, (0, 3)), OwnNetwork(CODE.methods["residual"].network)]
)
def test_a_network_treats_states_one_by_one_and_takes_floats(network):
    states = np.random.default_rng(0).random((3, *MINATAR.shape)) < 0.2
    params = jax.jit(network.init, static_argnums=1)(KEY, MINATAR)
    apply = jax.jit(network.apply, static_argnums=2)
    q, layers = apply(params, states, MINATAR)
    assert q.shape == (3, 6) and layers and all(len(layer) == 3 for layer in layers)
    np.testing.assert_allclose(apply(params, np.float32(states[1:]), MINATAR)[0], q[1:], atol=1e-5)


@pytest.mark.parametrize(
    "family", [*BUILT_IN.values(), *CODE.families], ids=lambda f: f.spec.family
)
def test_a_familys_games_have_its_shape_take_every_action_and_restart_after_an_ending(family):
    spec, games = family.spec, list(family.games())[:2]
    actions = np.arange(40).reshape(20, 2) % spec.actions
    for game in games:
        env = family.make(game, EnvConfig(time_limit=4))
        with host.closing_pools():
            state, first = jax.jit(env.reset, static_argnums=1)(KEY, 2)
            _, steps = jax.lax.scan(lambda s, a, env=env: env.step(s, KEY, a), state, actions)
            jax.block_until_ready(steps)
        host.raise_failure()
        assert (first.observation.shape[1:], steps.observation.dtype) == (spec.shape, spec.dtype)
        assert steps.done[:4].any(axis=0).all() and (steps.first[1:] == steps.done[:-1]).all()
        assert not (steps.reward * steps.first).any() and (steps.done >= steps.terminal).all()
    assert family.identity(games[0], EnvConfig()) != family.identity(
        games[0], EnvConfig(time_limit=4)
    )


def test_unequal_games_are_padded_to_the_widest():
    import gymnasium

    control = CODE.families[1]
    assert (control.spec.shape, control.spec.actions) == ((6,), 3)
    env, seed = (
        control.make("cartpole", EnvConfig()),
        int(jax.random.randint(KEY, (1,), 0, 2**31 - 1)[0]),
    )
    with host.closing_pools():
        seen = np.array(env.step(env.reset(KEY, 1)[0], KEY, jnp.array([2]))[1].observation[0])
    (plain := gymnasium.make("CartPole-v1")).reset(seed=seed)
    np.testing.assert_array_equal(seen, [*plain.step(1)[0], 0, 0])


@pytest.mark.parametrize(
    "method",
    ["noise", "real", "real-limited", "ewc", "online-ewc", "grim", "grim-plus", *CODE.methods],
)
def test_only_the_ltm_and_its_memories_cross_between_games(method):
    nodes = plan(MethodTable(toy_config(tasks=[A, B, C]), CODE.methods).recipe(method))
    for node in nodes:
        earlier = [parent for parent in node.parents.values() if parent.task != node.task]
        assert all(p.tasks == node.tasks[:-1] and p.kind != "teacher" for p in earlier)
        assert min(bytes_by_setting(node).values()) >= 0
    assert len(nodes[-1].parents) == 3 and len({node.key for node in nodes}) == len(nodes) == 11
