"""The generator of `grim-plus`: a state is a grid of tiles, drawn one after another.

It is trained by likelihood, which pays dearly for leaving out a ball or a whole game.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from grim_jax.generators import codebook
from grim_jax.generators.base import Context
from grim_jax.generators.config import TilesConfig
from grim_jax.networks.tiles import TileNetwork
from grim_jax.settings import Traced
from grim_jax.spec import Spec
from grim_jax.stage import Params, PyTree, iterations

CHUNK = 100
"""States encoded at a time."""
FITTING_STATES = 4000
"""States that give the codebook."""
CELL_CODES = 96
"""MinAtar's tiles are single cells. Its five games show about 50 kinds between them."""
BACKGROUND_WEIGHT = 0.15
"""How likely a background tile is to be trained on, beside any other."""


class TilesState(NamedTuple):
    """What is thrown away when training ends."""

    codes: Array
    """The states to train on, shape (states, places)."""
    optimiser: optax.OptState
    updates: Array


@dataclass(frozen=True)
class Tiles(Traced):
    """A `Generator` for games that are images."""

    config: TilesConfig
    states: int
    """How many states it encodes to train on."""

    def init(self, key: Array, context: Context) -> tuple[Params, TilesState]:
        spec = context.spec
        c = self.suited(spec)
        sample_key, book_key, states_key, weights_key = jax.random.split(key, 4)
        tiles = codebook.cut(context.sample(sample_key, min(FITTING_STATES, self.states)), c.size)
        book = codebook.fit(book_key, tiles.reshape(-1, tiles.shape[-1]), c.codes)

        def encode(key: Array) -> Array:
            return codebook.nearest(codebook.cut(context.sample(key, CHUNK), c.size), book)

        codes = jax.lax.map(encode, jax.random.split(states_key, iterations(self.states, CHUNK)))
        codes = codes.reshape(-1, tiles.shape[1])
        background = jax.vmap(lambda x: jnp.bincount(x, length=c.codes).argmax(), 1)(codes)
        network = self._network(spec).init(weights_key, codes[:1], background, codes[:1, :1] * 0)
        params = {"network": network, "codebook": spec.quantise(book), "background": background}
        return params, TilesState(codes, _ADAM.init(network), jnp.int32(0))

    def step(
        self, params: Params, state: TilesState, key: Array, context: Context
    ) -> tuple[Params, TilesState, dict[str, Array]]:
        """One update on a few places of each state, weighted to stand for all of them."""
        c, background = self.config, params["background"]
        rows_key, places_key = jax.random.split(key)
        codes = state.codes[jax.random.randint(rows_key, (c.batch_size,), 0, len(state.codes))]
        at, weights = some_places(places_key, codes == background[None], c.places)

        def loss(network: Params) -> Array:
            logits: PyTree = self._network(context.spec).apply(network, codes, background, at)
            wanted = jnp.take_along_axis(codes, at, axis=1)
            surprise = optax.softmax_cross_entropy_with_integer_labels(logits, wanted)
            return (weights * surprise).sum(axis=1).mean()

        value, gradient = jax.value_and_grad(loss)(params["network"])
        network, state = descend(_ADAM, c, params["network"], gradient, state, context.steps)
        return {**params, "network": network}, state, {"nats": value}

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        network = self._network(spec)
        codes = network.apply(params["network"], key, n, params["background"], method="draw")
        return codebook.join(params["codebook"][codes], self.suited(spec).size, spec.shape)

    def _network(self, spec: Spec) -> TileNetwork:
        c = self.suited(spec)
        return TileNetwork(spec.shape[0] // c.size, c.codes, c.width)

    def suited(self, spec: Spec) -> TilesConfig:
        """The settings for these observations. A grid of flags has single cells as its tiles."""
        flags = spec.dtype == "bool"
        return replace(self.config, size=1, codes=CELL_CODES) if flags else self.config


_ADAM = optax.scale_by_adam(b2=0.99)


def descend(
    scale: optax.GradientTransformation,
    c: TilesConfig,
    network: Params,
    gradient: Params,
    state: TilesState,
    steps: int,
) -> tuple[Params, TilesState]:
    """One of `steps` updates. The rate rises briefly, then falls to 0."""
    direction, optimiser = scale.update(gradient, state.optimiser)
    done = (state.updates + 0.5) / max(steps, 1)
    rate = c.learning_rate * jnp.minimum(done / 0.02, 1 - done).clip(0)
    network = jax.tree.map(lambda w, d: w - rate * d, network, direction)
    return network, TilesState(state.codes, optimiser, state.updates + 1)


def some_places(key: Array, is_background: Array, m: int) -> tuple[Array, Array]:
    """m places per state by systematic sampling, and the weights that make their sum unbiased."""
    shares = jnp.where(is_background, BACKGROUND_WEIGHT, 1.0)
    edges = jnp.cumsum(shares, axis=1)
    gap = edges[:, -1:] / m
    points = gap * (jnp.arange(m)[None] + jax.random.uniform(key, gap.shape))
    at = (edges[:, None, :-1] <= points[..., None]).sum(axis=-1)
    return at, gap / jnp.take_along_axis(shares, at, axis=1)
