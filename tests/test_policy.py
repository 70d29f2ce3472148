import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grim_jax import InputError, collect_states, load_policy
from grim_jax.networks.config import NetworkConfig
from grim_jax.policy import fresh_policy
from grim_jax.spec import ATARI, MINATAR
from tests.toys import same_bits

STATES = np.random.default_rng(0).uniform(size=(3, 10, 10, 4)) < 0.2


@pytest.fixture(scope="module")
def policy():
    return fresh_policy(NetworkConfig((4,), (3,), (1,), (8,), "all"), MINATAR, jax.random.key(0))


def test_narrow_input_is_padded_at_the_end(policy):
    padded = np.concatenate([STATES, np.zeros((3, 10, 10, 6), bool)], axis=-1)
    np.testing.assert_allclose(policy(STATES), policy(padded), atol=1e-6)
    np.testing.assert_allclose(policy(STATES), policy(padded.astype(float)), atol=1e-6)


def test_a_wrong_shape_is_named(policy):
    with pytest.raises(InputError, match=r"\(n, 10, 10, 10\), not \(10, 10, 4\)"):
        policy(STATES[0])


def test_forward_and_reverse_mode_agree(policy):
    def f(params):
        return policy.apply(params, STATES).sum()

    _, forward = jax.jit(lambda p: jax.jvp(f, (p,), (p,)))(policy.params)
    products = jax.tree.map(jnp.vdot, jax.jit(jax.grad(f))(policy.params), policy.params)
    np.testing.assert_allclose(forward, sum(jax.tree.leaves(products)), rtol=1e-4)


def test_the_papers_network_has_its_known_size_and_feature_layer():
    def build():
        policy = fresh_policy(NetworkConfig(), ATARI, jax.random.key(0))
        return policy.params, policy.features(policy.params, jnp.zeros((1, 84, 84, 4)), 2)

    params, features = jax.eval_shape(build)
    assert sum(x.size for x in jax.tree.leaves(params)) == 1_693_362
    assert features.shape == (1, 9, 9, 64)


def test_a_saved_policy_gives_the_same_values(policy, tmp_path):
    policy.save(tmp_path / "ltm.policy")
    np.testing.assert_array_equal(load_policy(tmp_path / "ltm.policy")(STATES), policy(STATES))


@pytest.mark.parametrize("keep", [0, 10, 5000, -20])
def test_a_truncated_file_is_refused(policy, tmp_path, keep):
    path = tmp_path / "cut.npz"
    policy.save(path)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"cut\.npz"):
        load_policy(path)


@given(st.floats(0, 0.999), st.integers(1, 255))
def test_a_file_with_a_changed_byte_is_refused_or_gives_the_same_weights(
    policy, tmp_path_factory, at, bits
):
    policy.save(path := tmp_path_factory.mktemp("policy") / "hit.npz")
    data = bytearray(path.read_bytes())
    data[int(at * len(data))] ^= bits
    path.write_bytes(data)
    try:
        assert same_bits(load_policy(path), policy)
    except InputError as error:
        assert "hit.npz" in str(error)


def test_a_file_of_nan_is_refused(policy, tmp_path):
    jax.tree.map(lambda w: np.nan * w, policy).save(tmp_path / "nan.npz")
    with pytest.raises(InputError, match="NaN"):
        load_policy(tmp_path / "nan.npz")


def test_half_precision_loads_as_float32(policy, tmp_path):
    policy.save(tmp_path / "half.npz", half=True)
    found = load_policy(tmp_path / "half.npz")
    assert same_bits(found, jax.tree.map(lambda w: np.float32(np.float16(w)), policy))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(found)} == {"float32"}


def test_a_newer_file_is_refused(policy, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("grim_jax.policy.FORMAT_VERSION", 99)
        policy.save(tmp_path / "new.npz")
    with pytest.raises(InputError, match="upgrade"):
        load_policy(tmp_path / "new.npz")


def test_collected_states_are_the_games(policy):
    states = np.asarray(collect_states(policy, "Breakout-MinAtar", 50, 0))
    assert (states.shape, states.dtype) == ((50, 10, 10, 10), bool)
    assert (states[..., :2].sum(axis=(1, 2)) == 1).all()  # One paddle and one ball.
    assert not states[..., 4:].any()
    with pytest.raises(InputError, match="cannot play atari/pong"):
        collect_states(policy, "pong", 5, 0)
