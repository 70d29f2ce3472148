"""The active column of Progress & Compress (Schwarz et al. 2018, eq. 1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.networks.config import NetworkConfig
from grim_jax.networks.convolution import Conv
from grim_jax.spec import Spec
from grim_jax.stage import Params


@dataclass(frozen=True)
class Column:
    """A `Network` whose every layer also hears from the layer below it in a frozen `base`."""

    network: NetworkConfig

    def init(self, key: Array, spec: Spec) -> Params:
        """The caller puts the LTM's weights in place of `base`."""
        column_key, adapter_key = jax.random.split(key)
        column = self.network.init(column_key, spec)
        layers = self.network.apply(column, jnp.zeros((1, *spec.shape), spec.dtype), spec)[1]
        adapters = _Adapters(self.network, spec).init(adapter_key, layers)["params"]
        return {"column": column, "adapters": adapters, "base": column}

    def apply(
        self, params: Params, observations: Array, spec: Spec
    ) -> tuple[Array, Sequence[Array]]:
        layers = self.network.apply(jax.lax.stop_gradient(params["base"]), observations, spec)[1]
        heard: Any = _Adapters(self.network, spec).apply({"params": params["adapters"]}, layers)

        def listen(layer: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
            output, place = layer(*args, **kwargs), context.module.path
            called = context.method_name == "__call__" and place in heard
            return output + heard[place] if called else output

        with nn.intercept_methods(listen):
            return self.network.apply(params["column"], observations, spec)

    def describe(self) -> None:
        """It is never opened outside its run."""


class _Adapters(nn.Module):
    """alpha x U relu(V h + c) for each layer but the first, by that layer's path."""

    network: NetworkConfig
    spec: Spec

    @nn.compact
    def __call__(self, layers: Sequence[Array]) -> dict[tuple[str], Array]:
        shapes: dict[str, Any] = {
            **{f"conv_{i}": shape for i, shape in enumerate(self.network.convolutions(self.spec))},
            **{f"dense_{i}": width for i, width in enumerate(self.network.hidden)},
            "head": self.spec.actions,
        }
        heard = {}
        for (name, shape), h in zip([*shapes.items()][1:], layers, strict=True):
            x = nn.Dense(shape)(h.reshape(len(h), -1)) if type(shape) is int else Conv(*shape)(h)
            x = nn.Dense(x.shape[-1], use_bias=False)(nn.relu(x))
            alpha = self.param(f"alpha_{name}", nn.initializers.uniform(0.1), x.shape[-1:])
            heard[name,] = jnp.broadcast_to(alpha, x.shape) * x
        return heard
