"""Memory Aware Synapses (Aljundi et al. 2018): hold the weights that the outputs depend on."""

import jax
import jax.numpy as jnp

import grim_jax


class MemoryAwareSynapses:
    def __init__(self, strength):
        self.strength = strength

    def update(self, kept, key, context):
        ltm = context.ltm

        def sensitivity(state):
            gradient = jax.grad(lambda p: jnp.square(ltm.apply(p, state[None])).sum())(ltm.params)
            return jax.tree.map(jnp.abs, gradient)

        each = jax.vmap(sensitivity)(context.sample(key, 256))
        importance = jax.tree.map(lambda g: g.mean(axis=0), each)
        if kept is not None:
            importance = jax.tree.map(jnp.add, importance, kept["importance"])
        return {"importance": importance, "anchor": ltm.params}

    def penalty(self, kept, params):
        terms = jax.tree.map(
            lambda w, a, i: (i * jnp.square(w - a)).sum(),
            params,
            kept["anchor"],
            kept["importance"],
        )
        return self.strength * sum(jax.tree.leaves(terms))


mas = grim_jax.Method(base="none", regulariser=MemoryAwareSynapses(strength=1.0))
