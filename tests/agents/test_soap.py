import re

import jax
import jax.numpy as jnp
import numpy as np
import optax

from grim_jax.agents.soap import scale_by_soap
from grim_jax.networks.trainee import Trainee
from grim_jax.spec import MINATAR
from tests.toys import TINY


def test_soap_sees_through_a_large_background_where_adam_cannot():
    random = np.random.default_rng(0)
    x = np.float32(random.normal(size=(256, 20)) + 30 * random.normal(size=(1, 20)))
    y = x @ np.float32(random.normal(size=(20, 4)))

    def error(optimiser):
        def loss(w):
            return jnp.square(x @ w - y).mean()

        def step(i, carry):
            direction, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1])
            return carry[0] - 0.03 * (1 - i / 1500) * direction, state

        start = jnp.zeros((20, 4))
        return loss(jax.lax.fori_loop(0, 1500, step, (start, optimiser.init(start)))[0])

    assert error(scale_by_soap()) < error(optax.scale_by_adam()) / 30


def test_a_dueling_head_folds_into_a_plain_one_that_never_picks_a_spare_action():
    trainee = Trainee(TINY, MINATAR, actions=(0, 2, 5))
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: trainee.init(jax.random.key(0), MINATAR))
    params = jax.tree.map(lambda x: np.float32(random.normal(size=x.shape)), shapes)
    states = random.random((50, *MINATAR.shape)) < 0.1
    q, [hidden] = TINY.apply(trainee.folded(params, MINATAR), states, MINATAR)
    value, gains = (
        np.array(hidden) @ params[n]["kernel"] + params[n]["bias"] for n in ("value", "head")
    )
    gains = gains[:, [0, 2, 5]]
    np.testing.assert_allclose(
        q[:, [0, 2, 5]], value + gains - gains.mean(1, keepdims=True), atol=1e-3
    )
    assert set(q.argmax(1).tolist()) <= {0, 2, 5}


def test_no_qr_is_batched_over_blocks_or_seeds():
    """Two batched ones at once deadlock XLA on 2 cores."""
    soap, weights = scale_by_soap(), {"kernel": np.ones((3, 600, 4), np.float32)}
    update = jax.jit(jax.vmap(lambda w: soap.update(w, soap.init(w))))
    shapes = re.findall(r"@lapack_sgeqrf.*: \(tensor<(\w+)>", update.lower(weights).as_text())
    assert shapes == ["200x200xf32"]
