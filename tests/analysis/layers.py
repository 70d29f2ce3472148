"""Odd layers, and the plain kernel that networks of them are held to."""

import jax
import jax.numpy as jnp
import numpy as np

from grim_jax.networks import cpu_convolution
from grim_jax.networks.convolution import convolve


@jax.custom_jvp
def steeper(x, w):
    return x @ w


steeper.defjvp(lambda p, t: (p[0] @ p[1], t[0] @ p[1] + 3 * p[0] @ t[1]))


@jax.custom_vjp
def halved(x, w):
    return x @ w


halved.defvjp(lambda x, w: (x @ w, (x, w)), lambda p, g: (g @ p[1].T, p[0].T @ (g / 2)))


@jax.custom_vjp
def masked(x, w):
    """It looks dense from the front, and its gradient is no outer product."""
    return x @ w


masked.defvjp(lambda x, w: (x @ w, (x, w)), lambda p, g: (g @ p[1].T, jnp.triu(p[0].T @ g)))
compiled_product = jax.jit(jnp.matmul)


def one_pixel(x, w):
    given = {"x": x[:, None, None], "k": w[None, None]}
    return cpu_convolution.apply("y", cpu_convolution.DENSE, **given)[:, 0, 0]


def positions(x):
    return jnp.stack([x, jnp.cos(x)], axis=1)


# Each takes x of shape (n, width) and w of shape (width, width).
DENSE = {
    "plain": lambda x, w: x @ w,
    "transposed": lambda x, w: (w @ x.T).T,
    "einsum": lambda x, w: jnp.einsum("ni,hij->nhj", x, w[None])[:, 0],
    "vmap": lambda x, w: jax.vmap(lambda row: w @ row)(x),
    "jit": compiled_product,
    "nested": jax.jit(jax.checkpoint(lambda x, w: compiled_product(jnp.sin(x), w))),
    "custom_jvp": steeper,
    "custom_vjp": halved,
    "our primitive": one_pixel,
    "residual": lambda x, w: x + jax.nn.relu(x @ w),
    "twice, once held": lambda x, w: jnp.sin(x @ jax.lax.stop_gradient(w)) @ w,
}
OTHER = {
    "twice": lambda x, w: jnp.sin(x @ w) @ w,
    "twice in jit": lambda x, w: compiled_product(jnp.sin(compiled_product(x, w)), w),
    "transformed": lambda x, w: x @ jnp.tanh(w),
    "also added": lambda x, w: x @ w + w[:1],
    "sliced": lambda x, w: x[:, :1] @ w[:1],
    "tiled": lambda x, w: jnp.hstack([x, jnp.cos(x)]) @ jnp.tile(w, (2, 1)),
    "sequence": lambda x, w: jnp.sin(positions(x) @ w).sum(1),
    "per unit": lambda x, w: jnp.einsum("nij,ij->nj", x[:, :, None] * jnp.cos(x)[:, None], w),
    "convolution": lambda x, w: jnp.sin(convolve(positions(x)[:, None], w[None, None], 1)).sum(
        (1, 2)
    ),
    "scan": lambda x, w: jax.lax.scan(lambda x, _: (jnp.sin(x @ w), None), x, length=2)[0],
    "cond": lambda x, w: jax.lax.cond(w[0, 0] > 0, jnp.matmul, lambda x, w: x @ w.T, x, w),
    "masked gradient": masked,
    "unused": lambda x, w: x,
}
LAYERS = DENSE | OTHER


def network(kinds, width, outputs, seed=0):
    """A function of inputs {"x": (n, width), "sign": (n,)}, and its weights."""
    rng = np.random.default_rng(seed)

    def f(params, batch):
        x = batch["x"]
        for kind, layer in zip(kinds, params["layers"], strict=True):
            x = x + jnp.tanh(LAYERS[kind](x, layer["w"]) + layer["b"][None]) / 2
        return (x * batch["sign"][:, None]) @ params["head"]

    layers = [{"w": rng.normal(size=(width, width)), "b": rng.normal(size=width)} for _ in kinds]
    params = {"layers": layers, "head": rng.normal(size=(width, *outputs))}
    return f, jax.tree.map(lambda w: np.float32(w / 2), params)


def inputs(n, width, seed=0):
    rng = np.random.default_rng(seed)
    return {"x": np.float32(rng.normal(size=(n, width))), "sign": rng.choice([-1, 1], n)}


def plain_shares(f, params, batch):
    """Each weight's product of whole Jacobians, shape (n, n, k, k), in float64."""
    n = len(jax.tree.leaves(batch)[0])

    def share(jacobian, weight):
        rows = np.asarray(jacobian, float).reshape(n, -1, weight.size)
        return np.einsum("iap,jbp->ijab", rows, rows)

    return jax.tree.map(share, jax.jit(jax.jacobian(f))(params, batch), params)


def agree(actual, expected):
    """Rounding follows the size of the terms, not that of their sum."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max(initial=0))
