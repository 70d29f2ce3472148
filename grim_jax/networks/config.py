"""The settings of a Q-network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from grim_jax import frozen
from grim_jax.errors import InputError
from grim_jax.settings import Value, setting, values
from grim_jax.spec import Spec

if TYPE_CHECKING:
    from jax import Array

    from grim_jax.stage import Params


@dataclass(frozen=True)
class NetworkConfig:
    """Convolutions with ReLU, then dense layers, then one linear output per action."""

    channels: tuple[int, ...] = setting((32, 64, 64), "Output channels of each convolution.")
    kernels: tuple[int, ...] = setting((8, 4, 3), "Kernel size of each convolution, in pixels.")
    strides: tuple[int, ...] = setting((4, 2, 1), "Stride of each convolution, in pixels.")
    hidden: tuple[int, ...] = setting((512,), "Units in each dense layer.")
    layer_norm: Literal["none", "dense", "all"] = setting(
        "none", "The layers that have LayerNorm before their activation."
    )
    activation: Literal["relu", "tanh", "sigmoid", "elu", "elephant"] = setting(
        "relu", "The dense layers' activation. elephant always has LayerNorm and spaced biases."
    )
    spaced_biases: bool = setting(
        False, "Whether other activations' dense layers start as the Elephant's do, as a control."
    )
    bias_spread: float = setting(2.0, "The standard deviation of spaced biases.", low=0)
    elephant_a: float = setting(0.1, "The half-width that each Elephant unit starts with.")
    elephant_d: float = setting(4.0, "The steepness of the Elephant's sides.", low=1, high=64)
    experts: int = setting(
        0,
        "Further kernels that each convolution mixes in, by the screen's layout.",
        low=0,
        high=256,
    )

    def init(self, key: "Array", spec: Spec) -> "Params":
        from grim_jax.networks.q_network import QNetwork  # Reading settings must not import JAX.

        return QNetwork(self, spec).fresh(key)

    def apply(
        self, params: "Params", observations: "Array", spec: Spec
    ) -> tuple["Array", Sequence["Array"]]:
        from grim_jax.networks.q_network import QNetwork

        return QNetwork(self, spec).apply({"params": params}, observations)  # type: ignore[return-value]

    def describe(self) -> dict[str, Value]:
        """An imported teacher's key holds this, so a setting that format 1 lacks must be in use."""
        first = {k: v for k, v in values(self).items() if f"ltm.network.{k}" in frozen.FIRST_NAMES}
        return first | frozen.changed(self, "ltm.network")

    def convolutions(self, spec: Spec) -> list[tuple[int, int, int]]:
        """Each one's channels, kernel and stride. Observations that are not images get none."""
        layers = zip(self.channels, self.kernels, self.strides, strict=True)
        return list(layers) if len(spec.shape) == 3 else []

    def depth(self, spec: Spec) -> int:
        """The number of hidden layers, convolutions included."""
        return len(self.convolutions(spec)) + len(self.hidden)

    def check(self, spec: Spec, name: str) -> None:
        """Refuse a network that does not fit the observations of `spec`."""
        if not len(self.channels) == len(self.kernels) == len(self.strides):
            raise InputError(f"{name}.channels, .kernels and .strides must be equally long")
        if not self.depth(spec):
            raise InputError(f"{name} needs a hidden layer: set .channels or .hidden")
        side = min(spec.shape[:2])
        for _, kernel, stride in self.convolutions(spec):
            if kernel > side:
                raise InputError(
                    f"{name}.kernels {list(self.kernels)} do not fit "
                    f"{spec.family} observations of shape {spec.shape}"
                )
            side = (side - kernel) // stride + 1
