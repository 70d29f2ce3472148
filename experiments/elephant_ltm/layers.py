"""Each layer's part in forgetting the first game: as the kernel predicts it, and as it happened."""

import jax
import jax.numpy as jnp
import pandas as pd
from jax import Array

import grim_jax
from grim_jax import Policy
from grim_jax.analysis import ntk_shares

STATES, LAYERS = 64, ("conv", "dense", "head")


@jax.jit
def cosine_shares(policy: Policy, first: Array, second: Array) -> dict[str, Array]:
    """Each layer's term of the cosine kernel between two games' states, at the greedy actions."""
    states = jnp.concatenate([first, second])

    def value(params: dict, batch: tuple[Array, Array]) -> Array:
        return jnp.take_along_axis(policy.apply(params, batch[0]), batch[1][:, None], 1)[:, 0]

    shares = ntk_shares(value, policy.params, (states, policy(states).argmax(1)))
    norms = jnp.sqrt(jnp.diag(sum(jax.tree.leaves(shares))))
    terms = {
        layer: sum(jax.tree.leaves([k for name, k in shares.items() if name.startswith(layer)]))
        for layer in LAYERS
    }
    between = slice(len(first)), slice(len(first), None)
    return {layer: (term / jnp.outer(norms, norms))[between] for layer, term in terms.items()}


def by_layer(run: grim_jax.Run, name: str, code: grim_jax.Method) -> pd.DataFrame:
    """`score` is the first game's, when that layer alone has its weights from after the second."""
    rows = []
    for seed in run.seeds:
        games = [grim_jax.collect_states(run.teacher(t, seed), t, STATES, seed) for t in run.tasks]
        before, after = (run.policy(name, seed, task, code=code) for task in run.tasks)
        terms = cosine_shares(before, *games)
        whole = float(jnp.abs(sum(terms.values())).mean())
        for layer, term in terms.items():
            moved = {k: w for k, w in after.params.items() if k.startswith(layer)}
            graft = before.replace(params={**before.params, **moved})
            played = grim_jax.evaluate(graft.with_origin(before.origin), tasks=run.tasks[:1])
            size, score = float(jnp.abs(term).mean()), played["mean_return"].item()
            rows.append([seed, layer, whole, size, score])
    return pd.DataFrame(rows, columns=["seed", "layer", "kernel", "term", "score"])
