import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax import InputError, elephant
from grim_jax.analysis import ntk_properties, sgd_step_change
from tests.analysis.test_kernels import MANY, NET, X1, X2, hidden, linear


def squared_error(y):
    return jnp.square(y - 1).sum() / 2


def test_the_properties_by_hand():
    x = jnp.array([[2.0, 0.0], [1.5, 0.5], [-1.0, 5.0], [0.0, 9.0]])
    # K(x, x_t) is 4, 3, -2 and 0. The second input is near x_t, and the rest are far.
    assert ntk_properties(linear, jnp.ones(2), x, x[0], radius=1) == (4, 0.75, 0.5)
    with pytest.raises(InputError, match="x_t must be one input"):
        ntk_properties(linear, jnp.ones(2), x, x, radius=1)


def test_a_steep_elephant_does_not_forget_beyond_twice_its_width():
    def f(p, x):
        return elephant(x * p["V"][None] + p["b"][None], a=0.1, d=64) @ p["u"]

    params = {"V": jnp.ones(200), "b": jnp.linspace(-2, 0, 200), "u": jnp.ones(200)}
    found = ntk_properties(f, params, jnp.linspace(0, 2, 99)[:, None], jnp.ones(1), radius=0.25)
    assert found.error_correction > 1 and found.forgetting > 0.1 and found.distant_forgetting < 1e-4


def test_the_prediction_is_exact_for_a_linear_model():
    change = sgd_step_change(linear, jnp.zeros(3), X1, X2[0], squared_error, 0.1)
    np.testing.assert_allclose(change, [0.1 * X1 @ X2[0]] * 2, atol=1e-6)


@pytest.mark.parametrize("params", [NET, MANY])
def test_the_predictions_error_falls_fourfold_when_the_rate_is_halved(params):
    changes = [sgd_step_change(hidden, params, X1, X2[0], squared_error, r) for r in (1e-3, 5e-4)]
    whole, half = (np.linalg.norm(change.predicted - change.actual) for change in changes)
    assert whole / half == pytest.approx(4, abs=0.2)


def test_inputs_may_be_pytrees():
    def f(w, x):
        return x["place"] @ w * x["gain"]

    x = {"place": np.float32([[1, 0], [3, 0], [1, 0]]), "gain": np.float32([1, 0.5, 2])}
    x_t = {"place": (1.0, 0.0), "gain": 1.0}  # The others are 2.06 and 1 from it.
    assert ntk_properties(f, jnp.ones(2), x, x_t, radius=2.03) == (1, 2, 1.5)
    change = sgd_step_change(f, jnp.ones(2), x, x_t, lambda y: y, 0.5)
    np.testing.assert_allclose(change, [[-0.5, -0.75, -1]] * 2)
    with pytest.raises(InputError, match="structure of x"):
        ntk_properties(f, jnp.ones(2), x, {"gain": 1.0}, radius=1)


def test_a_tuple_of_numbers_is_an_array():
    found = ntk_properties(lambda w, x: x @ w, jnp.ones(2), ((1, 0), (3, 0)), (1, 0), radius=2)
    assert found == (1, 3, 0)
