import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax.agents.clear import Reservoir
from grim_jax.networks.config import NetworkConfig
from grim_jax.policy import fresh_policy
from grim_jax.spec import CLASSIC


@pytest.mark.parametrize("weights", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (10, 0.01, 100)])
def test_the_replayed_loss_weighs_its_three_parts_apart(weights):
    policy = fresh_policy(NetworkConfig(hidden=(4,)), CLASSIC, jax.random.key(0))
    policy = policy.replace(params=jax.tree.map(jnp.zeros_like, policy.params))  # Every Q is 0.
    stored = {
        "state": jnp.ones((1, 6)),
        "frame": jnp.ones((1, 6)),
        "q": jnp.array([[1.0, 1.0, 2.0]]),
        "action": jnp.array([2]),
        "reward": jnp.array([3.0]),
        "terminal": jnp.array([False]),
        "valid": jnp.array([True]),
    }
    loss = Reservoir(stored, 0.9, *weights).loss(policy, policy, jax.random.key(1), 4)
    # The stored policy is sure of its action, and the network's is uniform.
    parts = (1 + 1 + 4) / 3, 3**2, 0.01 * np.log(3)
    assert loss == pytest.approx(np.dot(weights, parts), rel=1e-5)
