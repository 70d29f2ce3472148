"""Q-networks of a user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.errors import InputError
from grim_jax.own import Own, blamed, place, shapes, sketch
from grim_jax.spec import Spec
from grim_jax.stage import Params, PyTree


@dataclass(frozen=True, eq=False)
class FlaxNetwork:
    """A Flax linen module as a network. Its hidden layers are the modules that it calls itself.

    The module takes float32 of shape (n, *spec.shape), with pixels in [-1, 1], and returns
    (n, spec.actions).
    """

    module: nn.Module

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module):
            raise InputError(
                f"FlaxNetwork takes a flax.linen module, such as Mine(), not {self.module!r}"
            )

    def init(self, key: Array, spec: Spec) -> Params:
        with blamed(self._title, type(self.module).__call__):
            variables = dict(self.module.init(key, jnp.zeros((1, *spec.shape))))
        if variables.keys() != {"params"}:
            raise self._mistake(f"it must hold params alone, and holds {sorted(variables)}")
        return variables["params"]

    def apply(
        self, params: Params, observations: Array, spec: Spec
    ) -> tuple[Array, Sequence[Array]]:
        layers: list[Array] = []

        def note(call: Callable[..., PyTree], args: PyTree, kwargs: PyTree, at: PyTree) -> PyTree:
            out = call(*args, **kwargs)
            if (at.method_name, len(at.module.path)) == ("__call__", 1):
                layers.extend([out] if isinstance(out, jax.Array) else [])
            return out

        with nn.intercept_methods(note), blamed(self._title, type(self.module).__call__):
            q: PyTree = self.module.apply({"params": params}, spec.to_unit(observations))
        wanted = (len(observations), spec.actions)
        if shapes(q) != jax.ShapeDtypeStruct(wanted, "float32"):
            raise self._mistake(f"it must return float32 of shape {wanted}, not {sketch(q)}")
        return q, layers[:-1]

    def stage_identity(self) -> object:
        return "FlaxNetwork", self.module

    @property
    def _title(self) -> str:
        return f"the network {type(self.module).__name__}"

    def _mistake(self, rule: str) -> InputError:
        return InputError(f"{self._title} does not work: {rule}{place(type(self.module).__call__)}")


class OwnNetwork(Own):
    """A `Network`."""

    noun, functions = "network", ("init", "apply")

    def __init__(self, code: object, owner: str = "", teaches: bool = False) -> None:
        super().__init__(FlaxNetwork(code) if isinstance(code, nn.Module) else code, owner)
        self.owner, self.teaches = owner, teaches

    def init(self, key: Array, spec: Spec) -> Params:
        self.require_weights("init", params := self.call("init", key, spec))
        return params

    def apply(
        self, params: Params, observations: Array, spec: Spec
    ) -> tuple[Array, Sequence[Array]]:
        q, layers = self.call("apply", params, observations, spec, returns=("q", "layers"))
        self.require_array("apply", q, (len(observations), spec.actions), "float32")
        return q, layers

    def describe(self) -> None:
        """No file holds a user's code."""
