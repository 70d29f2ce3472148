"""Policy distillation (Rusu et al. 2016): match the teacher's softmax at a low temperature."""

import jax
import optax

import grim_jax


class KL:
    def __init__(self, temperature):
        self.temperature = temperature

    def statistics(self, reference):
        """The usual gap between actions, so that one temperature suits every game."""
        return reference.std(axis=1).mean() + 1e-6

    def label(self, outputs, statistics):
        advantages = outputs - outputs.mean(axis=1, keepdims=True)
        return advantages / (statistics * self.temperature)

    def loss(self, outputs, labels):
        return optax.kl_divergence(jax.nn.log_softmax(outputs), jax.nn.softmax(labels))


kl = grim_jax.Method(base="grim", objective=KL(temperature=0.5))
