from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from grim_jax import GAN, Context, InputError
from grim_jax.agents.collection import Collection
from grim_jax.engine.training import of_seed, stack
from grim_jax.envs.compiled import CompiledEnv
from grim_jax.generators.gan import REFERENCE_LATENTS
from grim_jax.generators.stages import Imagine, ImagineInputs, Pool
from grim_jax.networks.config import NetworkConfig
from grim_jax.networks.gan import ConvGenerator
from grim_jax.policy import fresh_policy
from grim_jax.spec import ATARI, MINATAR, Spec
from grim_jax.storage.store import Record, Result, Store
from tests.toys import TINY, Signal, drive, same_bits

KEY = jax.random.key(0)
FLAGS = Spec("toy", (6,), "bool", actions=2)
MODES = jnp.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], bool)
SMALL = {"latents": 4, "hidden": [32], "critic_hidden": [32], "batch_size": 32, "input_noise": 0}


def two_modes(ltm=None):
    return Context(spec=FLAGS, ltm=ltm, sample=lambda key, n: jax.random.choice(key, MODES, (n,)))


@partial(jax.jit, static_argnums=(0, 1))
def trained(gan, steps, ltm):
    def step(carry, key):
        return gan.step(*carry, key, two_modes(ltm))[:2], None

    return jax.lax.scan(step, gan.init(KEY, two_modes(ltm)), jax.random.split(KEY, steps))[0]


@pytest.mark.parametrize("beta", [0, 1000])
def test_the_gan_learns_both_modes(beta):
    gan = GAN(**SMALL, beta=beta, feature_layer=1, average=0.99)
    params, _ = trained(gan, 4000, fresh_policy(TINY, FLAGS, KEY))
    states = gan.sample(params, KEY, 1000, FLAGS)
    shares = (states[:, None] == MODES[None]).all(axis=-1).mean(axis=0)
    assert shares.sum() > 0.9 and shares.min() > 0.35


def test_the_generators_gradient_flows_through_the_ltm():
    ltms = [fresh_policy(TINY, FLAGS, jax.random.key(i)) for i in range(2)]
    assert same_bits(*(trained(GAN(**SMALL, beta=0), 1, ltm)[0] for ltm in ltms))
    assert not same_bits(*(trained(GAN(**SMALL, feature_layer=1), 1, ltm)[0] for ltm in ltms))
    with pytest.raises(InputError, match=r"context\.ltm"):
        GAN(**SMALL).init(KEY, two_modes())


def test_a_latent_gives_one_state_alone_in_a_batch_reloaded_and_as_in_training(tmp_path):
    gan = GAN(latents=8, channels=[4, 3, 2, 2])
    network = ConvGenerator(gan.config.channels, ATARI)
    latents = jax.random.uniform(jax.random.key(1), (REFERENCE_LATENTS, 8), minval=-1)
    # Weights far from their start, where running statistics would be stale.
    params = jax.tree.map(lambda w: 3 * w, jax.jit(network.init)(KEY, latents)["params"])
    decode = jax.jit(partial(gan.decode, spec=ATARI))
    batch = np.asarray(decode(params, latents), int)
    assert np.abs(np.asarray(decode(params, latents[5:6]), int) - batch[5]).max() <= 1
    Store(tmp_path).save("generator-0", {0: Result(Record(), params)})
    reloaded = Store(tmp_path).weights("generator-0", 0)
    np.testing.assert_array_equal(decode(reloaded, latents), batch)
    in_training, _ = jax.jit(partial(network.apply, mutable=True))({"params": params}, latents)
    assert np.abs(in_training - batch).mean() < 0.05 * batch.std(axis=0).mean()


def test_a_sparse_gan_starts_at_the_median_state_and_never_moves_it():
    usual = jnp.full(ATARI.shape, 90, jnp.uint8).at[:10].set(200)

    def sample(key, n):
        return jnp.where(jnp.arange(n)[:, None, None, None] % 4 == 0, jnp.uint8(255), usual[None])

    context = Context(spec=ATARI, sample=sample)
    gan = GAN(sparse=True, beta=0, latents=4, channels=[2], critic_channels=[2], batch_size=2)

    @jax.jit
    def first_step():
        params, state = gan.init(KEY, context)
        after = gan.step(params, state, KEY, context)[0]
        return params, after, gan.sample(params, KEY, 4, ATARI)

    before, after, states = first_step()
    assert np.median(np.abs(np.asarray(states, int) - np.asarray(usual))) <= 1
    assert same_bits(before["background"], after["background"]) and not same_bits(before, after)


def test_pixels_are_rounded_and_clipped_never_wrapped():
    pixels = ATARI.quantise(jnp.array([-3.0, 0.4, 0.6, 254.6, 256.0, 300.0]))
    assert pixels.dtype == np.uint8 and pixels.tolist() == [0, 0, 1, 255, 255, 255]
    assert MINATAR.quantise(jnp.array([-1.0, 0.4, 0.6, 2.0])).tolist() == [False, False, True, True]


@pytest.fixture(scope="module")
def inputs():
    network = NetworkConfig((2,), (3,), (1,), (4,))
    ltm = stack(fresh_policy(network, MINATAR, jax.random.key(i)) for i in range(2))
    current = drive(Collection(CompiledEnv(Signal(0), 100), 50), [0, 1], ltm).finish()
    return ImagineInputs(current, Pool(np.ones((2, 1, 5, *MINATAR.shape), bool), None), ltm)


def test_each_game_seen_gets_an_equal_share(inputs):
    context = Imagine(GAN(), MINATAR, 4, 1).context(jax.device_put(of_seed(inputs, 0)))
    earlier = context.sample(KEY, 4000).all(axis=(1, 2, 3))
    assert earlier.mean() == pytest.approx(3 / 4, abs=0.03)


def test_a_seed_in_a_batch_equals_that_seed_alone(inputs):
    stage = Imagine(GAN(**SMALL, learning_rate=1e-5), MINATAR, 2, 3)
    batch = drive(stage, [3, 7], inputs).advance(3)
    alone = drive(stage, [7], stack([of_seed(inputs, 1)])).advance(3)
    chex.assert_trees_all_close(
        *(jax.tree.map(lambda x: x[0, -1], m) for m in (batch, alone)), rtol=1e-3
    )
