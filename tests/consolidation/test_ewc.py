from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax.consolidation.fisher import Anchor, fisher, joined
from grim_jax.networks.config import NetworkConfig
from grim_jax.policy import fresh_policy
from grim_jax.spec import MINATAR, Spec

KEY = jax.random.key(0)


@dataclass
class Linear:
    """One action, whose gradient is the state itself."""

    params = jnp.ones(2)
    spec = Spec("toy", (2,), "float32", actions=1)

    def apply(self, params, states):
        return (states @ params)[:, None]


@pytest.mark.parametrize("pairs", [1, 4])
def test_opposite_gradients_do_not_cancel(pairs):
    states = jnp.array([[3.0, 0.5], [-3.0, -0.5]] * pairs)
    assert fisher(Linear(), states, KEY).tolist() == [9, 0.25]


def test_one_gradient_per_state_gives_the_sum_over_actions():
    network = NetworkConfig(channels=(2,), kernels=(3,), strides=(3,), hidden=(4,))
    policy, state = fresh_policy(network, MINATAR, KEY), np.ones((1, *MINATAR.shape), bool)
    jacobian = jax.jacobian(lambda params: policy.apply(params, state)[0])(policy.params)
    exact = jax.tree.map(lambda j: jnp.square(j).sum(axis=0), jacobian)
    assert exact["conv_0"]["kernel"].any()
    found = jax.jit(fisher)(policy, state.repeat(5000, axis=0), KEY)
    chex.assert_trees_all_close(found, exact, rtol=0.08, atol=1e-7)


def test_a_joined_penalty_has_the_gradient_of_both():
    a = Anchor(jnp.array([1.0, 2, 3, 4]), jnp.array([2.0, 0, 1, 0]))
    b = Anchor(jnp.array([5.0, -1, 0, 2]), jnp.array([1.0, 3, 0, 0]))
    w = jnp.array([0.5, 1, -2, 7])
    assert a.penalty(w) == (2 * 0.25 + 25) / 2
    both = jax.grad(a.penalty)(w) + jax.grad(b.penalty)(w)
    np.testing.assert_allclose(jax.grad(joined(a, b).penalty)(w), both, rtol=1e-6)
