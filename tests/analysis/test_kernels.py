import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grim_jax import InputError, elephant, ntk
from grim_jax.analysis import action_ntk, blocks, cosine_ntk, gradient_interference
from grim_jax.networks.config import NetworkConfig
from grim_jax.policy import fresh_policy
from grim_jax.spec import MINATAR

RNG = np.random.default_rng(0)
X1, X2 = RNG.normal(size=(11, 3)), RNG.normal(size=(13, 3))
NET = {"V": RNG.normal(size=(3, 20)), "b": RNG.normal(size=20), "u": RNG.normal(size=20)}
MANY = NET | {"u": RNG.normal(size=(20, 4))}


def linear(w, x):
    return x @ w


def hidden(p, x):
    return elephant(x @ p["V"] + p["b"][None]) @ p["u"]


def closed_form(u, x1, x2):
    """For outputs a and b: [a = b] s . s' + (x . x' + 1) sum_i u_ia u_ib s'(z_i) s'(z'_i)."""
    z1, z2 = (x @ NET["V"] + NET["b"] for x in (x1, x2))
    s1, s2 = 1 / (1 + z1**4), 1 / (1 + z2**4)
    slopes = np.einsum("ni,mi,ia,ib->nmab", 4 / z1 * s1 * (1 - s1), 4 / z2 * s2 * (1 - s2), u, u)
    return (
        np.multiply.outer(s1 @ s2.T, np.eye(u.shape[1])) + (x1 @ x2.T + 1)[..., None, None] * slopes
    )


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
    assert np.shape(actual) == np.shape(expected)


@settings(max_examples=8)
@given(st.integers(0, 11), st.integers(1, 13), st.integers(1, 14))
def test_a_linear_models_kernel_is_its_features_product(n1, n2, block):
    close(ntk(linear, jnp.ones(3), X1[:n1], X2[:n2], block=block), X1[:n1] @ X2[:n2].T)
    close(ntk(linear, jnp.ones(3), X2[:n2], block=block), X2[:n2] @ X2[:n2].T)


@pytest.mark.parametrize("rest", [0, 5])
def test_a_layer_wider_than_a_strip(rest):
    x = np.random.default_rng(1).normal(size=(5, 3 * blocks.STRIP + rest)) / 50
    close(ntk(linear, jnp.ones(x.shape[1]), x, block=2), x @ x.T)


@pytest.mark.parametrize("block", [4, None])
@pytest.mark.parametrize("x2", [X2, None])
def test_one_hidden_layer_equals_its_closed_form(block, x2):
    other = X1 if x2 is None else x2
    scalar = closed_form(NET["u"][:, None], X1, other)[..., 0, 0]
    close(ntk(hidden, NET, X1, x2, block=block), scalar)
    close(ntk(hidden, MANY, X1, x2, block=block), closed_form(MANY["u"], X1, other))


def test_a_convolutional_kernel_is_the_same_at_any_block_size():
    policy = fresh_policy(NetworkConfig((3,), (3,), (2,), (5,), "all"), MINATAR, jax.random.key(0))
    states = RNG.uniform(size=(9, 10, 10, 10)) < 0.2
    leaves = jax.tree.leaves(jax.jit(jax.jacfwd(policy.apply))(policy.params, states))
    whole = np.concatenate([np.reshape(leaf, (9, 6, -1)) for leaf in leaves], axis=-1)
    plain = np.einsum("nap,mbp->nmab", whole, whole)
    for block in 1, 7, 9:  # Rounding follows the size of the terms, not that of their sum.
        kernel = ntk(policy.apply, policy.params, states, block=block)
        np.testing.assert_allclose(kernel, plain, rtol=1e-4, atol=1e-5 * plain.max())


def test_under_jit_vmap_and_grad():
    def kernel(u):
        return ntk(hidden, NET | {"u": u}, X1, block=4)

    us = MANY["u"].T
    close(jax.jit(jax.vmap(kernel))(us), [closed_form(u[:, None], X1, X1)[..., 0, 0] for u in us])
    assert jax.grad(lambda x: ntk(linear, jnp.ones(3), x, block=4).trace())(X1) == pytest.approx(
        2 * X1
    )


def test_products_are_full_float32_on_every_device():
    text = jax.jit(lambda: ntk(hidden, NET, X1, X2)).lower().as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_memory_does_not_grow_with_inputs_times_weights():
    def scratch(n, use=jnp.sin):
        w, x = (
            jax.ShapeDtypeStruct((1000, 2000), "float32"),
            jax.ShapeDtypeStruct((n, 1000), "float32"),
        )
        program = jax.jit(lambda w, x: ntk(lambda w, x: jnp.tanh(x @ use(w)).sum(-1), w, x)).lower(
            w, x
        )
        return program.compile().memory_analysis().temp_size_in_bytes

    assert scratch(700) < 3.2 * blocks.BLOCK_BYTES  # The whole Jacobian is 5.6 GB.
    assert scratch(7000) < 3.6 * blocks.BLOCK_BYTES
    assert scratch(700, use=lambda w: w) < 40e6  # A dense layer holds 3,000 numbers per input.


def test_chosen_and_greedy_actions():
    whole, greedy = closed_form(MANY["u"], X1, X2), np.asarray(hidden(MANY, X1).argmax(-1))
    chosen, i, j = np.arange(13) % 4, np.arange(11)[:, None], np.arange(13)[None]
    kernel = action_ntk(hidden, MANY, X1, X2, actions2=chosen, block=4)
    close(kernel, whole[i, j, greedy[:, None], chosen[None]])


def test_cosines_by_hand_and_at_a_zero_gradient():
    x = jnp.array([[3.0, 4.0], [-4.0, 0.0], [0.0, 0.0]])
    expected = [[1, -0.6, 0], [-0.6, 1, 0], [0, 0, 0]]
    close(cosine_ntk(linear, jnp.ones(2), x, block=2), expected)
    close(cosine_ntk(linear, jnp.ones((2, 5)), x, x), expected)


def test_interference_has_the_sign_of_the_errors():
    def loss(w, batch):
        return (batch[0] @ w - batch[1]) ** 2

    batch = jnp.array([[1.0, 0.0], [2.0, 0.0], [0.0, 1.0]]), jnp.array([1.0, -1.0, 1.0])
    close(gradient_interference(loss, jnp.zeros(2), batch), [[1, -1, 0], [-1, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ntk(hidden, NET, X1, X2[:, :2]), r"one shape, not \(3,\) and \(2,\)"),
        (lambda: ntk(lambda p, x: hidden(p, x).sum(), NET, X1), r"must return shape \(11,\)"),
        (lambda: ntk(lambda p, x: x[..., None], NET, X1), "must return shape"),
        (lambda: ntk(linear, jnp.ones(3), (X1, X2)), "one length"),
        (lambda: ntk(linear, jnp.ones(3), X1, (X1, X2)), "one shape"),
        (lambda: ntk(linear, jnp.ones(3), [X1, X2]), "a list is one array"),
        (lambda: ntk(hidden, NET, X1, block=0), "block must be"),
        (lambda: ntk(linear, jnp.ones(1), np.zeros((2_000_000, 1))), "GB of memory"),
        (lambda: action_ntk(hidden, MANY, X1, actions1=[0, 1]), r"actions of shape \(11,\)"),
        (lambda: action_ntk(hidden, MANY, X1, actions1=[4] * 11), "from 0 to 3"),
        (lambda: action_ntk(hidden, NET, X1), "Q-values"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
