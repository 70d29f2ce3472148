"""A teacher that learns by expected SARSA under a softmax policy, in place of DQN or PQN."""

import jax
import jax.numpy as jnp
import optax

import grim_jax

adam, DISCOUNT, TEMPERATURE = optax.adam(3e-3), 0.9, 0.1


class ExpectedSarsa:
    def init(self, params):
        return adam.init(params)

    def act(self, q, key):
        return jax.random.categorical(key, q / TEMPERATURE)

    def step(self, policy, state, rollout, key):
        steps = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), rollout)
        q_next = policy(steps.next_observation)
        expected = (jax.nn.softmax(q_next / TEMPERATURE) * q_next).sum(axis=1)
        target = steps.reward + DISCOUNT * jnp.where(steps.terminal, 0, expected)

        def loss(params):
            q = policy.apply(params, steps.observation)[jnp.arange(len(target)), steps.action]
            return jnp.mean(steps.valid * jnp.square(q - target))

        value, gradient = jax.value_and_grad(loss)(policy.params)
        updates, state = adam.update(gradient, state)
        return optax.apply_updates(policy.params, updates), state, {"loss": value}


sarsa = grim_jax.Method(base="grim", teacher=ExpectedSarsa())
