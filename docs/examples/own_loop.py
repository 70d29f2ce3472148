"""Pseudo-rehearsal by hand, from the public GAN and losses. Usage: own_loop.py RUN_FOLDER"""

import sys

import jax
import optax

import grim_jax
from grim_jax import losses

run = grim_jax.load(sys.argv[1])
old, new = run.summary["task"].unique()[:2]
ltm, teacher = run.policy("grim", 0, after=old), run.teacher(new, 0)
old_states = grim_jax.collect_states(ltm, old, n=2000)
new_states = grim_jax.collect_states(teacher, new, n=2000)
targets = losses.normalise_targets(teacher(new_states), teacher(new_states))
keys = jax.random.split(jax.random.key(0), 300)

gan = grim_jax.GAN(feature_layer=1, input_noise=0, batch_size=32, hidden=[64], critic_hidden=[64])
context = grim_jax.Context(
    spec=ltm.spec, sample=lambda key, n: jax.random.choice(key, old_states, (n,)), ltm=ltm
)
gan_step = jax.jit(lambda params, state, key: gan.step(params, state, key, context))
dreamer, state = gan.init(jax.random.key(1), context)
for key in keys:
    dreamer, state, _ = gan_step(dreamer, state, key)

adam = optax.adam(1e-3)


@jax.jit
def ltm_step(params, moments, key):
    real_key, dream_key = jax.random.split(key)
    rows = jax.random.choice(real_key, len(new_states), (32,))
    dreams = gan.sample(dreamer, dream_key, 32, ltm.spec)

    def loss(params):
        q, q_pseudo = ltm.apply(params, new_states[rows]), ltm.apply(params, dreams)
        return losses.ltm_loss(
            q, targets[rows], q_pseudo=q_pseudo, q_previous=ltm(dreams), alpha=0.5
        )

    value, gradient = jax.value_and_grad(loss)(params)
    updates, moments = adam.update(gradient, moments)
    return optax.apply_updates(params, updates), moments, value


params, moments, history = ltm.params, adam.init(ltm.params), []
for key in keys:
    params, moments, value = ltm_step(params, moments, key)
    history.append(float(value))
print(f"The loss went from {history[0]:.2f} to {history[-1]:.2f}.")
