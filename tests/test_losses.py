import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from grim_jax import InputError, losses

A = jnp.array


def test_dqn_loss_by_hand():
    def loss(q, q_next, valid=None):
        return losses.dqn_loss(
            q, A([1, 0]), reward=A([1.0, -1.0]), terminal=A([False, True]), q_next=q_next,
            discount=0.5, valid=valid,
        )  # fmt: skip

    q, q_next = A([[0.0, 2.0], [3.0, 9.0]]), A([[6.0, 4.0], [7.0, 8.0]])
    # The targets are 1 + 0.5 x 6 = 4 and -1, so the errors are 2 and 4.
    assert loss(q, q_next) == (4 + 16) / 2
    assert loss(q, q_next, A([False, True])) == 16
    assert loss(q, q_next, A([False, False])) == 0
    of_q, of_next = jax.grad(loss, (0, 1))(q, q_next)
    np.testing.assert_allclose(of_q, [[0, -2], [4, 0]])
    assert not of_next.any()


@pytest.mark.parametrize(
    ("terminal", "done", "middle"),
    [
        (False, False, 2 + 0.5 * (0.75 * 20 + 0.25 * 18)),
        (False, True, 2 + 0.5 * 20),
        (True, True, 2),
    ],
)
def test_lambda_returns_by_hand(terminal, done, middle):
    returns = losses.lambda_returns(
        reward=A([1.0, 2.0, 3.0]),
        terminal=A([False, terminal, False]),
        done=A([False, done, False]),
        value=A([10.0, 20.0, 30.0]),
        discount=0.5,
        trace=0.25,
    )
    np.testing.assert_allclose(returns, [1 + 0.5 * (0.75 * 10 + 0.25 * middle), middle, 18])


def test_ltm_loss_sums_over_actions_and_averages_over_states():
    def loss(q_teacher, q_previous):
        q, q_pseudo = A([[1.0, 2.0], [0.0, 0.0]]), A([[3.0, 1.0]])
        return losses.ltm_loss(q, q_teacher, q_pseudo=q_pseudo, q_previous=q_previous, alpha=0.75)

    frozen = A([[0.0, 0.0], [1.0, 0.0]]), A([[1.0, -1.0]])
    assert loss(*frozen) == 0.75 * (5 + 1) / 2 + 0.25 * 8
    assert not any(g.any() for g in jax.grad(loss, (0, 1))(*frozen))


def test_critic_loss_by_hand():
    real, fake = A([[2.0, 0.0], [0.0, 1.0]]), A([[0.0, 4.0], [0.0, 3.0]])
    # D(x) = |x|^2 / 2 has slope |x|. The mixed points are (0.5, 3) and (0, 1).
    loss = losses.critic_loss(lambda x: (x**2).sum(-1) / 2, real, fake, A([0.25, 1.0]), drift=0.1)
    first = 8 - 2 + 10 * (np.sqrt(9.25) - 1) ** 2 + 0.1 * (4 + 64)
    second = 4.5 - 0.5 + 0 + 0.1 * (0.25 + 20.25)
    assert loss == pytest.approx((first + second) / 2)


def test_default_drift_is_the_papers():
    x = jnp.zeros((1, 1))
    assert losses.critic_loss(lambda x: x[:, 0] + 1000, x, x, A([0.5])) == pytest.approx(2.0)


def test_gradient_penalty_and_its_gradient_by_finite_differences():
    rng = np.random.default_rng(0)
    w, real, fake = rng.normal(size=(6, 4)), rng.normal(size=(5, 2, 3)), rng.normal(size=(5, 2, 3))
    mix, h = rng.uniform(size=5), 1e-4

    def critic(w, x, lib=np):
        return lib.tanh(x.reshape(len(x), -1) @ w).sum(-1)

    def reference(w):
        between = mix[:, None, None] * real + (1 - mix[:, None, None]) * fake
        nudges = h * np.eye(6).reshape(6, 2, 3)
        slopes = [(critic(w, between + d) - critic(w, between - d)) / (2 * h) for d in nudges]
        penalty = (np.linalg.norm(slopes, axis=0) - 1) ** 2
        return np.mean(critic(w, fake) - critic(w, real) + 10 * penalty)

    def ours(w):
        return losses.critic_loss(lambda x: critic(w, x, jnp), A(real), A(fake), A(mix), drift=0)

    value, gradient = jax.value_and_grad(ours)(A(w))
    nudges = h * np.eye(24).reshape(24, 6, 4)
    expected = [(reference(w + d) - reference(w - d)) / (2 * h) for d in nudges]
    assert value == pytest.approx(reference(w), rel=1e-4)
    np.testing.assert_allclose(gradient.ravel(), expected, rtol=1e-3, atol=1e-3)


def test_a_flat_critic_has_a_finite_gradient():
    x = jnp.ones((2, 3))
    gradient = jax.grad(lambda w: losses.critic_loss(lambda x: x @ w, x, x, A([0.5, 0.5])))
    assert jnp.isfinite(gradient(jnp.zeros(3))).all()


def test_generator_loss_by_hand():
    assert losses.generator_loss(A([1.0, 3.0])) == -2
    assert losses.generator_loss(A([1.0, 3.0]), A([0.5, 0.0])) == -2 - 1000 * 0.25


def test_targets_by_hand():
    reference, q = A([[0.0, 6.0], [8.0, 14.0]]), A([[12.0, 2.0]])
    # The mean is 7 and the deviation 5. About each state's own mean, the deviation is 3.
    for kind, expected in ("raw", [12, 2]), ("standard", [1, -1]), ("advantage", [5 / 3, -5 / 3]):
        np.testing.assert_allclose(losses.normalise_targets(q, reference, kind)[0], expected, 1e-6)
    with pytest.raises(InputError, match="Did you mean 'standard'"):
        losses.normalise_targets(q, reference, "standrd")


@pytest.mark.parametrize("kind", ["standard", "advantage"])
@pytest.mark.parametrize("level", [0.0, 0.1, 18.3, -12345.678])
def test_constant_q_values_give_small_finite_targets(kind, level):
    q = jnp.full((1000, 6), level)
    assert jnp.abs(losses.normalise_targets(q, q, kind)).max() < 0.1


@given(arrays(np.int8, (7, 4)), st.sampled_from(["raw", "standard", "advantage"]))
def test_no_kind_of_target_changes_the_greedy_action(q, kind):
    q = A(q, jnp.float32)
    np.testing.assert_array_equal(losses.normalise_targets(q, q, kind).argmax(-1), q.argmax(-1))
