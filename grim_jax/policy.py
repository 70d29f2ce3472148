"""A Q-network with its weights, and its one-file form."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct, traverse_util
from jax import Array
from jax.typing import ArrayLike

from grim_jax import frozen, settings, zoo
from grim_jax.errors import InputError
from grim_jax.files import read_archive, write_archive
from grim_jax.networks.base import Network
from grim_jax.networks.config import NetworkConfig
from grim_jax.networks.imported import ImportedNetwork
from grim_jax.networks.own import OwnNetwork
from grim_jax.spec import SPECS, Spec
from grim_jax.stage import Params

FORMAT_VERSION = 2


class Origin(NamedTuple):
    """What a policy was trained on, if that is known."""

    tasks: tuple[str, ...] = ()
    env: Mapping[str, object] = {}
    """The `env` settings."""
    source: str = ""
    """The library and file that it was imported from."""


class Policy(struct.PyTreeNode):
    """Call it on a batch of observations to get Q-values. A pytree whose leaves are `params`."""

    params: Params
    network: Network = struct.field(pytree_node=False)
    spec: Spec = struct.field(pytree_node=False)
    origin: ClassVar[Origin] = Origin()
    """No part of the pytree, so that policies of different games share structure and programs."""

    def __call__(self, observations: ArrayLike) -> Array:
        return _q_values(self, jnp.asarray(observations))

    def apply(self, params: Params, observations: ArrayLike) -> Array:
        """Q-values (n, actions) as a pure function, differentiable in either mode."""
        return self.network.apply(params, self._batch(observations), self.spec)[0]

    def features(self, params: Params, observations: ArrayLike, layer: int | None = None) -> Array:
        """The activations of a hidden layer, counted from 1. By default, the last."""
        layers = self.network.apply(params, self._batch(observations), self.spec)[1]
        layer = len(layers) if layer is None else layer
        if not 1 <= layer <= len(layers):
            raise InputError(f"layer must be from 1 to {len(layers)}, not {layer}")
        return layers[layer - 1]

    def save(self, path: str | os.PathLike[str], *, half: bool = False) -> None:
        """Write one file, which `grim_jax.load_policy` opens.

        Args:
            half: Whether to round the weights to float16, which halves the file.
        """
        write_archive(Path(path).expanduser(), contents(self, half))

    def with_origin(self, origin: Origin) -> Self:
        policy = self.replace()
        object.__setattr__(policy, "origin", origin)
        return policy

    def _batch(self, observations: ArrayLike) -> Array:
        x, shape = jnp.asarray(observations), self.spec.shape
        # Games with fewer channels are padded. Missing frames of a stack are an error.
        if self.spec.history == 1 and x.ndim == len(shape) + 1 and x.shape[-1] < shape[-1]:
            x = jnp.pad(x, [(0, 0)] * len(shape) + [(0, shape[-1] - x.shape[-1])])
        if x.shape[1:] != shape:
            raise InputError(
                f"this {self.spec.family} policy takes a batch of shape "
                f"(n, {', '.join(map(str, shape))}), not {jnp.shape(observations)}"
            )
        return x


@jax.jit
def _q_values(policy: Policy, observations: Array) -> Array:
    return policy.apply(policy.params, observations)


def contents(policy: Policy, half: bool = False) -> dict[str, np.ndarray]:
    """The arrays of its file, the header among them."""
    header = {
        "format_version": FORMAT_VERSION,
        "family": policy.spec.family,
        "spec": asdict(policy.spec),
        "network": policy.network.describe(),
        "tasks": policy.origin.tasks,
        "env": dict(policy.origin.env),
    }
    header |= {"source": policy.origin.source} if policy.origin.source else {}
    arrays = {
        name: np.asarray(weights, np.float16 if half else None)
        for name, weights in _by_path(policy.params).items()
    }
    return {"header": np.array(json.dumps(header)), **arrays}


def fresh_policy(network: Network, spec: Spec, key: Array) -> Policy:
    """A policy with newly drawn weights."""
    return Policy(network.init(key, spec), network, spec)


def blank_policy(network: Network, spec: Spec) -> Policy:
    """A policy whose weights are only shapes."""
    return jax.eval_shape(lambda: fresh_policy(network, spec, jax.random.key(0)))


def depth(network: Network, spec: Spec) -> int:
    """The number of hidden layers. Finding it traces the network once."""
    states = jax.ShapeDtypeStruct((2, *spec.shape), spec.dtype)
    params = blank_policy(network, spec).params
    return len(jax.eval_shape(lambda p, x: network.apply(p, x, spec), params, states)[1])


def stored_network(described: Mapping[str, object]) -> NetworkConfig:
    """The inverse of `NetworkConfig.describe`, whichever release wrote it."""
    table: dict[str, Any] = {**frozen.defaults("ltm.network"), **described}
    if "actions" not in table:
        return settings.override(NetworkConfig(), table)
    scale, actions = float(table.pop("input_scale")), tuple(table.pop("actions"))
    return settings.override(ImportedNetwork(input_scale=scale, actions=actions), table)


def fitted(params: Params, network: Network, spec: Spec, source: object) -> Policy:
    """The policy of stored weights, in the network's dtypes. They must have its shapes."""
    arrays, blank = _by_path(params), _by_path(blank_policy(network, spec).params)
    if jax.tree.map(np.shape, arrays) != jax.tree.map(np.shape, blank):
        raise InputError(f"the weights in {source} do not fit its network")
    arrays = {name: arrays[name].astype(like.dtype) for name, like in blank.items()}
    return Policy(traverse_util.unflatten_dict(arrays, sep="/"), network, spec)


def load_policy(path: str | os.PathLike[str], *, network: object = None) -> Policy:
    """Open a file that `Policy.save` wrote, or a shipped one such as `zoo:krull`.

    A file holds arrays and JSON: opening it runs no code.

    Args:
        network: The network, if it is one of your own.
    """
    stored = read_archive(zoo.locate(path), "a policy file")
    arrays = {name: array for name, array in stored.items() if not name.startswith("agent/")}
    try:
        header = json.loads(arrays.pop("header").item())
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"its format is {header['format_version']}: upgrade grim_jax")
        spec = Spec(**header["spec"]) if "spec" in header else SPECS[header["family"]]
        tasks, env = tuple(header.get("tasks", ())), dict(header.get("env", {}))
        origin = Origin(tasks, env, header.get("source", ""))
        if header["network"] is None and network is None:
            raise InputError(
                "it has a network of your own. Pass it: load_policy(path, network=...), "
                "or --methods FILE.py:NAME to a command"
            )
        ours = None if header["network"] is None else stored_network(header["network"])
        if not all(np.isfinite(weights).all() for weights in arrays.values()):
            raise InputError("some of its weights are NaN or infinite")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"cannot open {path} as a policy file: {error}") from None
    policy = fitted(arrays, ours or OwnNetwork(network), spec, path)
    return jax.device_put(policy).with_origin(origin)


def _by_path(params: Params) -> dict[str, Params]:
    return traverse_util.flatten_dict(params, sep="/")
