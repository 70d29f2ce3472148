from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import grim_jax
from grim_jax.networks.config import NetworkConfig
from grim_jax.networks.convolution import convolve_each
from grim_jax.networks.experts import MixedConv, layout
from grim_jax.policy import fresh_policy
from grim_jax.spec import MINATAR

SMALL = NetworkConfig((4,), (3,), (1,), (8,), experts=3)


@pytest.mark.parametrize(
    ("size", "stride", "depth", "backend"), [(6, 4, 4, "cpu"), (4, 2, 16, "cpu"), (5, 4, 4, "gpu")]
)
def test_each_image_meets_its_own_kernel(size, stride, depth, backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    rng = np.random.default_rng(0)
    x, kernels = rng.normal(size=(2, 15, 11, depth)), rng.normal(size=(2, size, size, depth, 3))
    patches = np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))
    expected = np.einsum("nhwcij,nijco->nhwo", patches[:, ::stride, ::stride], kernels)
    found = jax.jit(convolve_each, static_argnums=2)(x, kernels, stride)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_layout_heeds_walls_and_not_sprites_or_brightness():
    screens = np.zeros((5, 84, 84, 4), np.uint8)
    screens[:3, 10:14], screens[3, 60:70] = 100, 100
    screens[1, 40:44, 30:34] = 200
    screens[2] += 50
    plain, sprite, brighter, other, blank = np.asarray(layout(screens))
    assert plain @ sprite > 0.99 and plain @ brighter == pytest.approx(1)
    assert plain @ other == 0 and not blank.any()


def test_one_layouts_kernel_can_change_while_anothers_stays():
    layer, layouts, x = MixedConv(2, 3, 1, experts=2), jnp.eye(2), jnp.ones((2, 3, 3, 1))
    params = layer.init(jax.random.key(0), x, layouts)["params"]
    only_the_first = jnp.linalg.inv(params["router"]["kernel"])[:, 0]
    change = only_the_first.reshape(2, 1, 1, 1, 1) * jnp.ones((2, 3, 3, 1, 2))
    before, after = (
        layer.apply({"params": p}, x, layouts) for p in (params, params | {"expert_kernel": change})
    )
    np.testing.assert_allclose((after - before)[:, 0, 0], [[9, 9], [0, 0]], atol=1e-3)


def test_a_policy_file_keeps_its_experts(tmp_path):
    policy = fresh_policy(SMALL, MINATAR, jax.random.key(0))
    policy.save(tmp_path / "mixed.npz")
    opened = grim_jax.load_policy(tmp_path / "mixed.npz")
    assert opened.network == SMALL
    jax.tree.map(np.testing.assert_array_equal, opened.params, policy.params)


def test_a_network_without_experts_is_described_as_format_1_did():
    assert "experts" not in replace(SMALL, experts=0).describe()
