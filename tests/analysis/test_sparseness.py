from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from experiments.activations import table
from grim_jax import InputError, Policy, elephant, sparsity
from grim_jax.analysis import gradient_sparsity, network_sparsity
from grim_jax.networks.config import NetworkConfig
from tests.toys import TWO_STATES


def test_the_table_comes_out_of_the_code():
    ours = table.table().set_index("activation")
    limits = {"relu": [0.5, 0.5], "tanh": [0, 1], "sigmoid": [0.5, 1], "elu": [0, 0.5]}
    for name, expected in (limits | {"elephant": [1, 1]}).items():
        assert ours.loc[name].tolist() == pytest.approx(expected, abs=1e-3)
    committed = pd.read_csv(Path(table.__file__).with_name("sparsity.csv"), index_col=0)
    np.testing.assert_allclose(committed, ours, atol=1e-4)


def test_closed_forms():
    assert sparsity(elephant, 1 / 17, 10) == pytest.approx(0.8, abs=1e-5)  # |x| >= 2.
    assert sparsity(np.abs, 1, 4) == pytest.approx(0.25, abs=1e-5)
    assert gradient_sparsity(jnp.square, 1, 4) == pytest.approx(0.125, abs=1e-5)


@pytest.mark.parametrize(
    "arguments", [(jnp.abs, -1, 1), (jnp.abs, np.nan, 1), (jnp.abs, 1, 0), (jnp.sqrt, 1, 1)]
)
def test_bad_input(arguments):
    with pytest.raises(InputError):
        sparsity(*arguments)


def test_a_networks_sparsity_by_hand():
    params = {
        "dense_0": {"kernel": jnp.array([[1.0, -1, -1, -1], [0, 0, 0, 0]]), "bias": jnp.zeros(4)},
        "head": {"kernel": jnp.ones((4, 2)), "bias": jnp.array([1.0, 0.0])},
    }
    found = network_sparsity(
        Policy(params, NetworkConfig(hidden=(4,)), TWO_STATES), [[True, False]]
    )
    # One unit of 4 is on. Of 22 weights, the greedy value depends on that unit's 3 and one bias.
    assert found == pytest.approx((3 / 4, 18 / 22))
