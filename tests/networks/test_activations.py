from fractions import Fraction
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from grim_jax import ElephantLayer, InputError, elephant, load_policy
from grim_jax.networks.config import NetworkConfig
from grim_jax.policy import fresh_policy
from grim_jax.spec import CLASSIC

KEY = jax.random.key(0)
EXTREMES = [0, 1e-45, 1e-38, 1e-20, 0.08, 2, 1e19, 1e20, 3.4e38]


def test_values_by_hand():
    x = jnp.array([0, 2, -2, 4, 1])
    np.testing.assert_allclose(elephant(x, a=2, h=3, d=4), [3, 1.5, 1.5, 3 / 17, 48 / 17], 1e-6)
    assert elephant(-2.0, d=3) == pytest.approx(1 / 9)
    assert jax.grad(jax.grad(elephant))(0.0, 1.0, 1.0, 2) == -2


@given(
    st.floats(width=32, allow_nan=False, allow_infinity=False), st.sampled_from([2, 3, 8, 32, 64])
)
@example(2.0, 32)
@example(0.125, 64)
def test_value_and_slope_equal_exact_arithmetic(x, d):
    z, a, h = Fraction(x), Fraction(1, 8), 3
    s = h / (1 + abs(z / a) ** d)
    slope = -d / z * s * (1 - s / h) if z else 0
    ours = jax.value_and_grad(elephant)(jnp.float32(x), 0.125, 3.0, d)
    np.testing.assert_allclose(ours, [float(s), float(slope)], rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("d", [2, 2.5, 7, 32, 64])
def test_every_derivative_is_finite_at_the_extremes(d):
    def derivatives(x):
        return [mode(elephant, (0, 1, 2))(x, 0.08, 1.0, d) for mode in (jax.jacfwd, jax.jacrev)]

    x = jnp.array(EXTREMES + [-x for x in EXTREMES])
    assert np.isfinite(jax.tree.leaves(jax.jit(jax.vmap(derivatives))(x))).all()


@pytest.mark.parametrize("d", [2, 4, 8])
def test_even_powers_have_the_first_and_second_derivatives_of_the_formula(d):
    def derivatives(f):
        points = np.array([[x, 0.3, 2.0] for x in (-4, -0.3, 0, 0.1, 0.5)], np.float32)
        return jax.jit(jax.vmap(lambda p: (jax.grad(f)(p), jax.hessian(f)(p))))(points)

    ours = derivatives(lambda p: elephant(*p, d))
    formula = derivatives(lambda p: p[2] / (1 + (p[0] / p[1]) ** d))
    for found, expected in zip(ours, formula, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "bad", [{"a": 0}, {"a": -1.0}, {"a": np.nan}, {"a": np.array([1, 0])}, {"d": 0.5}]
)
def test_a_bad_shape_is_refused_at_once(bad):
    with pytest.raises(InputError, match=f"{min(bad)} must be"):
        elephant(jnp.zeros(2), **bad)
    with pytest.raises(InputError, match=f"{min(bad)} must be"):
        ElephantLayer(2, **bad)


def test_a_large_layer_takes_any_leading_axes():
    layer, x = ElephantLayer(256), np.random.default_rng(0).normal(size=(6, 300))
    apply = jax.jit(partial(layer.apply, jax.jit(layer.init)(KEY, x)))
    np.testing.assert_allclose(apply(x.reshape(2, 3, -1)).reshape(6, -1), apply(x), atol=1e-4)
    np.testing.assert_allclose(apply(x[0]), apply(x)[0], atol=1e-4)
    assert apply(x[:0]).shape == (0, 256)


def test_the_layer_is_dense_then_norm_then_a_learnt_elephant():
    layer, x = ElephantLayer(5, a=0.5, spread=2.0), jax.random.normal(KEY, (3, 16))
    params = layer.init(KEY, x)["params"]
    kernel, bias = np.asarray(params["dense"]["kernel"]), np.asarray(params["dense"]["bias"])
    np.testing.assert_allclose(bias, np.sqrt(3) * np.array([-2, -1, 0, 1, 2]), atol=1e-6)
    assert 0.2 < np.abs(kernel).max() <= 1 / 4
    z = np.asarray(x) @ kernel + bias
    z = (z - z.mean(-1, keepdims=True)) / z.std(-1, keepdims=True)
    np.testing.assert_allclose(layer.apply({"params": params}, x), 1 / (1 + (z / 0.5) ** 4), 1e-4)
    gradient = jax.grad(lambda p: layer.apply({"params": p}, x).sum())(params)
    assert (gradient["log_a"] > 0).all() and (gradient["log_h"] > 0).all()


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("relu", lambda z: np.maximum(z, 0)),
        ("tanh", np.tanh),
        ("sigmoid", lambda z: 1 / (1 + np.exp(-z))),
        ("elu", lambda z: np.where(z > 0, z, np.expm1(z))),
        ("elephant", lambda z: 1 / (1 + (z / z.std() / 0.5) ** 2)),
    ],
)
def test_each_activation_is_a_network_setting(activation, expected, tmp_path):
    network = NetworkConfig(
        hidden=(7,), activation=activation, spaced_biases=True, elephant_a=0.5, elephant_d=2.0
    )
    fresh_policy(network, CLASSIC, KEY).save(tmp_path / "policy")
    policy, biases = load_policy(tmp_path / "policy"), 2 * np.sqrt(3) * np.linspace(-1, 1, 7)
    features = policy.features(policy.params, np.zeros((1, 2)))
    np.testing.assert_allclose(features[0], expected(biases), atol=1e-5)
