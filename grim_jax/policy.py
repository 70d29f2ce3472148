"""A Q-network with its weights, and its one-file form."""

import json
import os
import zipfile

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct, traverse_util
from jax import Array
from jax.typing import ArrayLike

from grim_jax import settings
from grim_jax.errors import InputError
from grim_jax.networks.config import NetworkConfig
from grim_jax.spec import MINATAR, SPECS, Spec
from grim_jax.stage import Params

FORMAT_VERSION = 1


class Policy(struct.PyTreeNode):
    """Call it on a batch of observations to get Q-values. A pytree whose leaves are `params`."""

    params: Params
    network: NetworkConfig = struct.field(pytree_node=False)
    spec: Spec = struct.field(pytree_node=False)

    def __call__(self, observations: ArrayLike) -> Array:
        return _q_values(self, jnp.asarray(observations))

    def apply(self, params: Params, observations: ArrayLike) -> Array:
        """Q-values (n, actions) as a pure function, differentiable in either mode."""
        return self._forward(params, observations)[0]

    def features(self, params: Params, observations: ArrayLike, layer: int | None = None) -> Array:
        """The activations of a hidden layer, counted from 1. By default, the last."""
        depth = self.network.depth(self.spec)
        if layer is not None and not 1 <= layer <= depth:
            raise InputError(f"layer must be from 1 to {depth}, not {layer}")
        return self._forward(params, observations)[1][-1 if layer is None else layer - 1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `grim_jax.load_policy` opens."""
        header = {
            "format_version": FORMAT_VERSION,
            "family": self.spec.family,
            "network": settings.values(self.network),
        }
        with open(path, "wb") as file:
            np.savez_compressed(file, header=json.dumps(header), **_by_path(self.params))

    def _forward(self, params: Params, observations: ArrayLike) -> tuple[Array, list[Array]]:
        x, shape = jnp.asarray(observations), self.spec.shape
        # Games with fewer channels are padded. Missing frames of a stack are an error.
        if self.spec.history == 1 and x.ndim == len(shape) + 1 and x.shape[-1] < shape[-1]:
            x = jnp.pad(x, [(0, 0)] * len(shape) + [(0, shape[-1] - x.shape[-1])])
        if x.shape[1:] != shape:
            raise InputError(
                f"this {self.spec.family} policy takes a batch of shape "
                f"(n, {', '.join(map(str, shape))}), not {jnp.shape(observations)}"
            )
        return self.network.apply(params, x, self.spec)


@jax.jit
def _q_values(policy: Policy, observations: Array) -> Array:
    return policy.apply(policy.params, observations)


def fresh_policy(network: NetworkConfig, spec: Spec, key: Array) -> Policy:
    """A policy with newly drawn weights. Without its padding, a game gets the same ones."""
    if spec.family == MINATAR.family and spec != MINATAR:
        return resized(fresh_policy(network, MINATAR, key), spec)
    return Policy(_fresh_params(network, spec, key), network, spec)


def resized(policy: Policy, spec: Spec) -> Policy:
    """The policy for more or fewer input channels. The weights of new ones are 0."""
    if spec == policy.spec:
        return policy
    old, new = policy.spec.shape[-1], spec.shape[-1]

    def fit(weights: Array, wanted: jax.ShapeDtypeStruct) -> Array:
        if weights.shape == wanted.shape:
            return weights
        by_channel = weights.reshape(-1, old, weights.shape[-1])[:, :new]
        return jnp.pad(by_channel, [(0, 0), (0, max(new - old, 0)), (0, 0)]).reshape(wanted.shape)

    shapes = jax.eval_shape(lambda: _fresh_params(policy.network, spec, jax.random.key(0)))
    return Policy(jax.tree.map(fit, policy.params, shapes), policy.network, spec)


def _fresh_params(network: NetworkConfig, spec: Spec, key: Array) -> Params:
    return network.init(key, spec)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Open a file that `Policy.save` wrote. It holds arrays and JSON: opening it runs no code."""
    try:
        with open(path, "rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(arrays.pop("header").item())
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"its format is {header['format_version']}: upgrade grim_jax")
        network = settings.override(NetworkConfig(), header["network"])
        spec = SPECS[header["family"]]
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot open {path} as a policy file: {error}") from None
    blank = jax.eval_shape(lambda: fresh_policy(network, spec, jax.random.key(0)))
    if jax.tree.map(np.shape, arrays) != jax.tree.map(np.shape, _by_path(blank.params)):
        raise InputError(f"the weights in {path} do not fit the network that it describes")
    params = traverse_util.unflatten_dict(arrays, sep="/")
    return blank.replace(params=jax.device_put(params))


def _by_path(params: Params) -> dict[str, Params]:
    return traverse_util.flatten_dict(params, sep="/")
