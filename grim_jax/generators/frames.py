"""A small generator of one Atari game, and the sampler of a shelf of them.

Its tiles come from single frames, so a sprite costs no more codes for moving, nor a scene for
scrolling. The codes go where the LTM looks when it picks an action.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jax import Array

from grim_jax.agents.soap import scale_by_soap
from grim_jax.generators import codebook
from grim_jax.generators.base import Context
from grim_jax.generators.config import TilesConfig
from grim_jax.generators.tiles import CHUNK, TilesState, descend, some_places
from grim_jax.networks.frames import RARITY_UNIT, FrameNetwork, Vocabulary
from grim_jax.policy import Policy
from grim_jax.settings import Traced
from grim_jax.spec import Spec
from grim_jax.stage import Params, PyTree, iterations

FITTING_STATES = 2000
"""States that give the codebook and each place's choices."""
UNSEEN_IMPORTANCE = 0.1
"""That of a tile which the LTM ignores, as a share of the mean."""
_SOAP = scale_by_soap()


@dataclass(frozen=True)
class Frames(Traced):
    """A `Generator` for one game whose states are stacks of frames."""

    config: TilesConfig
    states: int
    """How many states it encodes to train on."""

    def init(self, key: Array, context: Context) -> tuple[Params, TilesState]:
        words_key, states_key, weights_key = jax.random.split(key, 3)
        words = self._vocabulary(words_key, context)

        def encode(key: Array) -> Array:
            return self.encode(words, context.sample(key, CHUNK))

        chosen = jax.lax.map(encode, jax.random.split(states_key, iterations(self.states, CHUNK)))
        chosen = chosen.reshape(-1, *chosen.shape[2:])
        # The shares that the network starts from are those of all the states.
        count = jax.vmap(lambda x: jnp.bincount(x.ravel(), length=words.choices.shape[1]), 2)
        rarity = -jnp.log((counts := count(chosen)) / counts.sum(axis=1, keepdims=True))
        words = words._replace(rarity=(rarity / RARITY_UNIT).round().clip(0, 255).astype("uint8"))
        blank = jnp.zeros_like(chosen[:1], jnp.int32)
        network = self._network(context.spec).init(weights_key, words, blank, blank[0, :1].T)
        params = {"network": network, **words._asdict()}
        return params, TilesState(chosen, _SOAP.init(network), jnp.int32(0))

    def step(
        self, params: Params, state: TilesState, key: Array, context: Context
    ) -> tuple[Params, TilesState, dict[str, Array]]:
        """One update on a few frames at each place, weighted to stand for all of them."""
        c, words = self.config, _words(params)
        rows_key, picks_key = jax.random.split(key)
        chosen = state.codes[jax.random.randint(rows_key, (c.batch_size,), 0, len(state.codes))]
        still = chosen == jnp.pad(chosen, [(0, 0), (1, 0), (0, 0)])[:, :-1]
        still, by_place = (x.reshape(-1, x.shape[-1]).T for x in (still, chosen.astype(jnp.int32)))
        picks, weights = some_places(picks_key, still, c.places)
        codes = _at_each_place(words.choices, chosen).astype(jnp.int32)
        wanted = jnp.take_along_axis(by_place, picks, axis=1)

        def loss(network: Params) -> Array:
            logits: PyTree = self._network(context.spec).apply(network, words, codes, picks)
            surprise = optax.softmax_cross_entropy_with_integer_labels(logits, wanted)
            return (weights * surprise).sum() / c.batch_size

        value, gradient = jax.value_and_grad(loss)(params["network"])
        network, state = descend(_SOAP, c, params["network"], gradient, state, context.steps)
        return {**params, "network": network}, state, {"nats": value}

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        words = _words(params)
        chosen: PyTree = self._network(spec).apply(params["network"], words, key, n, method="draw")
        return self._joined(_at_each_place(words.tiles, chosen), spec)

    def encode(self, words: Vocabulary, states: Array) -> Array:
        """The nearest of each place's choices, with shape (n, frames, places)."""
        nearest = jax.vmap(codebook.nearest, (2, 0), 2)
        return nearest(self._cut(states), words.tiles).astype(jnp.uint8)

    def reconstruct(self, params: Params, states: Array, spec: Spec) -> Array:
        """The nearest states that it could draw."""
        words = _words(params)
        return self._joined(_at_each_place(words.tiles, self.encode(words, states)), spec)

    def _vocabulary(self, key: Array, context: Context) -> Vocabulary:
        c, (states_key, book_key) = self.config, jax.random.split(key)

        def weighed(key: Array) -> tuple[Array, Array]:
            assert context.ltm is not None
            states = context.sample(key, CHUNK)
            return self._cut(states), self._cut(_saliency(context.ltm, states)).sum(axis=-1)

        keys = jax.random.split(states_key, iterations(min(FITTING_STATES, self.states), CHUNK))
        tiles, heeded = jax.lax.map(weighed, keys)
        importance = UNSEEN_IMPORTANCE + heeded / (heeded.mean() + 1e-30)
        book = codebook.fit(book_key, tiles.reshape(-1, c.size**2), c.codes, importance.ravel())
        codes = jax.lax.map(lambda some: codebook.nearest(some, book), tiles)
        tally = jax.vmap(lambda x, w: jnp.bincount(x.ravel(), w.ravel(), length=c.codes), 3)
        counts, weights = tally(codes, jnp.ones_like(importance)), tally(codes, importance)
        # The commonest comes first. Room that is left goes to codes that the row has elsewhere.
        side = context.spec.shape[0] // c.size
        in_row = jnp.repeat(weights.reshape(side, side, -1).sum(axis=1), side, axis=0)
        merit = jnp.where(counts == counts.max(axis=1, keepdims=True), jnp.inf, weights)
        choices = jax.lax.top_k(merit + 1e-4 * in_row, min(c.choices, c.codes))[1]
        usual = (codes == choices[None, None, None, :, 0])[..., None]
        background = (usual * tiles).sum((0, 1, 2), jnp.int32) / usual.sum((0, 1, 2))
        book, background = map(context.spec.quantise, (book, background))
        unknown = jnp.zeros(choices.shape, jnp.uint8)
        return Vocabulary(book, choices.astype(jnp.uint16), unknown, background)

    def _cut(self, states: Array) -> Array:
        """To (n, frames, places, pixels)."""
        tiles = codebook.cut(states, self.config.size)
        return jnp.moveaxis(tiles.reshape(*tiles.shape[:2], -1, states.shape[-1]), 3, 1)

    def _joined(self, tiles: Array, spec: Spec) -> Array:
        return codebook.join(jnp.moveaxis(tiles, 1, 3), self.config.size, spec.shape)

    def _network(self, spec: Spec) -> FrameNetwork:
        c = self.config
        return FrameNetwork(spec.shape[0] // c.size, spec.shape[-1], c.codes, c.width)


@dataclass(frozen=True)
class Shelf(Traced):
    """A `Sampler` whose weights are those of a generator for each game, along a first axis."""

    generator: Frames

    def sample(self, params: Params, key: Array, n: int, spec: Spec) -> Array:
        """The games take turns, so each has an equal share."""
        games = len(params["codebook"])
        each = jax.vmap(lambda p, k: self.generator.sample(p, k, iterations(n, games), spec), 0, 1)
        return each(params, jax.random.split(key, games)).reshape(-1, *spec.shape)[:n]


def _words(params: Params) -> Vocabulary:
    return Vocabulary(*(params[name] for name in Vocabulary._fields))


def _at_each_place(table: Array, chosen: Array) -> Array:
    return table[jnp.arange(chosen.shape[-1])[None, None], chosen]


def _saliency(ltm: Policy, states: Array) -> Array:
    """The squared gradient, by each pixel, of the best action's lead over the mean."""

    def lead(x: Array) -> Array:
        q = ltm(x)
        return (q.max(axis=1) - q.mean(axis=1)).sum()

    return jnp.square(jax.grad(lead)(states.astype(jnp.float32)))
