"""The analysis tools on models as other people write them."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from grim_jax import InputError, analysis, elephant, losses, ntk

X = np.float32([[1, 2], [3, -1]])
W = {"w": jnp.ones(2)}


@pytest.mark.parametrize("kind", [float, np.float32, jnp.float32, lambda s: jnp.full(1, s)])
@pytest.mark.parametrize(
    "kernel",
    [ntk, lambda f, *rest: analysis.action_ntk(lambda p, x: f(p, x)[:, None], *rest)],
)
def test_a_kernel_follows_the_state_that_f_closes_over(kernel, kind):
    state = {}

    def f(params, x):
        return x @ params["w"] * state["scale"]

    for scale in 1.0, 2.0:
        state["scale"] = kind(scale)
        np.testing.assert_allclose(kernel(f, W, X), scale**2 * X @ X.T)


def test_a_kernel_follows_a_users_own_derivative():
    state = {"slope": 1.0}

    @jax.custom_jvp
    def g(x):
        return x

    g.defjvp(lambda x, dx: (x[0], state["slope"] * dx[0]))
    for state["slope"] in 1.0, 3.0:
        found = ntk(lambda p, x: g(x @ p["w"]), W, X)
        np.testing.assert_allclose(found, state["slope"] ** 2 * X @ X.T)


def test_new_values_of_that_state_compile_nothing(compiled):
    def kernel(scale):
        return ntk(lambda p, x: jax.nn.relu(x @ p["w"]) * scale, W, X)

    first, second = jnp.ones(1), jnp.float32([2])
    kernel(first)
    compiled.clear()
    assert kernel(second)[0, 0].item() == 20 and "jit(_gram)" not in compiled


def test_only_real_floating_leaves_are_weights():
    params = {**W, "step": jnp.int32(3), "epoch": 1}

    def f(params, x):
        return x @ params["w"] * params["step"]

    np.testing.assert_allclose(ntk(f, params, X), 9 * X @ X.T)
    change = analysis.sgd_step_change(f, params, X, X[0], lambda y: y, 0.1)
    np.testing.assert_allclose(change.predicted, change.actual, rtol=1e-4)
    with pytest.raises(InputError, match="must be real"):
        ntk(lambda p, x: (x @ p["w"]).real, {"w": 1j * W["w"]}, X)


def test_properties_take_a_dense_head_of_one_unit():
    params = (head := nn.Dense(1)).init(jax.random.key(0), X)
    found = analysis.ntk_properties(head.apply, params, X, X[0], radius=1)
    assert (found.error_correction, found.forgetting) == (6, pytest.approx(2 / 6))


def test_the_sparsity_of_a_linen_and_an_nnx_model_by_hand():
    first, last = np.float32([[1, -1, -1, -1], [0, 0, 0, 0]]), np.ones((4, 1), np.float32)
    linen = nn.Sequential([nn.Dense(4, use_bias=False), nn.relu, nn.Dense(1, use_bias=False)])
    params = {"layers_0": {"kernel": first}, "layers_2": {"kernel": last}}
    layers = [nnx.Linear(*w.shape, use_bias=False, rngs=nnx.Rngs(0)) for w in (first, last)]
    layers[0].kernel[...], layers[1].kernel[...] = jnp.array(first), jnp.array(last)
    # One unit of four is on, and only its two weights in and one weight out have a gradient.
    expected = pytest.approx((3 / 4, 9 / 12))
    assert analysis.network_sparsity(linen, X, params={"params": params}) == expected
    assert analysis.network_sparsity(nnx.Sequential(layers[0], nnx.relu, layers[1]), X) == expected


def test_slopes_are_finite_in_half_precision():
    x, a = jnp.float16([0, 0.0005, 0.002, 1]), jnp.float16(0.001)
    slope = jax.grad(lambda a, x: elephant(x, a).sum())
    assert elephant(x, a).dtype == jnp.float16
    assert float(slope(a, x)) == pytest.approx(
        float(slope(jnp.float32(a), jnp.float32(x))), rel=1e-2
    )
    half = jnp.float16(X)

    def penalty(w):
        return losses.critic_loss(lambda x: x @ w, half, -half, jnp.float16([0.5, 0.5]))

    assert jnp.isfinite(jax.grad(penalty)(jnp.zeros(2, jnp.float16))).all()
