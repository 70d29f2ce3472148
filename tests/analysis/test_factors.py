"""The structured kernel, held to `jax.jacobian`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import grim_jax
from grim_jax.analysis import cosine_ntk, ntk, ntk_shares
from grim_jax.analysis.factors import factors
from grim_jax.networks.q_network import QNetwork
from tests.analysis.layers import DENSE, LAYERS, agree, inputs, network, plain_shares


def factored(f, params, x):
    """`params`, with True for each weight that needs no Jacobian."""
    weights, structure = jax.tree.flatten(params)
    find = partial(factors, lambda weights, x: f(structure.unflatten(weights), x))
    return structure.unflatten([a is not None for a, _ in jax.eval_shape(find, weights, x)])


def test_every_odd_layer_takes_its_path_and_has_its_share():
    kinds = [*LAYERS, "jit"]  # Two layers then share one traced body.
    (f, params), batch = network(kinds, 3, (2,)), inputs(3, 3)
    found = factored(f, params, inputs(1, 3))
    assert [k for k, layer in zip(kinds, found["layers"], strict=True) if layer["w"]] == [
        *DENSE,
        "jit",
    ]
    jax.tree.map(agree, ntk_shares(f, params, batch), plain_shares(f, params, batch))


@pytest.mark.parametrize("activation", ["relu", "elephant"])
def test_the_papers_network_holds_jacobians_of_no_dense_layer(activation):
    config = grim_jax.preset("paper").override({"ltm.network.activation": activation})
    model = QNetwork(config.ltm.network, config.spec)
    params = jax.eval_shape(model.fresh, jax.random.key(0))
    state = np.zeros((1, *config.spec.shape), np.uint8)
    found = factored(lambda p, x: model.apply({"params": p}, x)[0], params, state)
    assert jax.tree.leaves(found) == [w.ndim == 2 for w in jax.tree.leaves(params)]


@settings(max_examples=10)
@given(
    kinds=st.lists(st.sampled_from(list(LAYERS)), min_size=1, max_size=3),
    width=st.integers(1, 4),
    outputs=st.sampled_from([(2,), (), (1,), (3,)]),
    n=st.integers(3, 7),
    cut=st.sampled_from([None, 1, 2]),
    block=st.sampled_from([2, None, 1, 3]),
    form=st.sampled_from(["whole", "trace", "cosine"]),
)
def test_any_architecture_agrees_with_its_jacobians(kinds, width, outputs, n, cut, block, form):
    (f, params), batch = network(kinds, width, outputs, seed=n), inputs(n, width)
    whole = sum(jax.tree.leaves(plain_shares(f, params, batch)))
    trace = np.einsum("ijaa->ij", whole)
    kernel, expected = {
        "whole": (ntk, whole.reshape(n, n, *outputs, *outputs)),
        "trace": (partial(ntk, trace=True), trace),
        "cosine": (cosine_ntk, trace / np.sqrt(np.outer(trace.diagonal(), trace.diagonal()))),
    }[form]
    x2 = cut and {name: part[cut:] for name, part in batch.items()}
    agree(kernel(f, params, batch, x2, block=block), expected[:, cut:])


def test_traced_shares_by_hand_over_several_passes_and_blocks():
    x = np.float32(np.random.default_rng(0).normal(size=(301, 2)))
    params = {"w": jnp.ones((2, 3)), "b": jnp.ones((1, 3)), "empty": jnp.ones(0), "step": 2}

    def f(params, x):
        return x @ params["w"] * params["step"] + params["b"]

    shares = ntk_shares(f, params, x, trace=True, block=200)
    agree(shares["w"], 3 * 2**2 * x @ x.T)
    assert (shares["b"] == 3).all() and not shares["empty"].any() and shares["step"] is None
    assert ntk_shares(f, params, x[:0], x)["w"].shape == (0, 301, 3, 3)


def test_weights_cast_to_half_precision_are_still_dense():
    def f(w, x):
        return x.astype("bfloat16") @ w.astype("bfloat16")

    x = np.float32([[1, 2], [129, 3]])  # Each is exact in bfloat16, and their products are not.
    assert factored(f, jnp.ones(2), x[:1])
    np.testing.assert_array_equal(ntk(f, jnp.ones(2), x), x @ x.T)


def test_the_kernels_gradient_follows_a_users_own_derivative():
    (f, params), batch = network(["custom_jvp"], 2, ()), inputs(2, 2)

    def plain(params):
        return sum(
            jnp.square(j.sum(0)).sum() for j in jax.tree.leaves(jax.jacobian(f)(params, batch))
        )

    ours = jax.jit(jax.grad(lambda params: ntk(f, params, batch).sum()))(params)
    jax.tree.map(agree, ours, jax.jit(jax.grad(plain))(params))
