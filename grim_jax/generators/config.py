"""The settings of the generator. Defaults are the paper's protocol."""

from dataclasses import dataclass
from typing import Literal

from grim_jax.settings import Traced, setting


@dataclass(frozen=True)
class GeneratorConfig(Traced):
    """The GAN. `steps`, `states` and `pool_size` also apply to a generator of your own."""

    steps: int = setting(100_000, "Updates per task. Each moves the critics and the generator.")
    states: int = setting(
        200_000, "States that the frozen teacher collects to train on, or for `real` to store."
    )
    pool_size: int = setting(250_000, "States drawn from the previous generator to train on.")
    batch_size: int = setting(100, "Real states per update, and as many generated.", low=2)
    learning_rate: float = setting(1e-3, "Adam's rate, for the generator and the critics.")
    beta: float = setting(1000.0, "The weight of the feature critic. 0 leaves it out.", low=0)
    feature_layer: int = setting(2, "The LTM's hidden layer that the feature critic sees, from 1.")
    feature_network: Literal["ltm", "twin", "untrained"] = setting(
        "ltm", "Whose layer that is. As controls: a second teacher's, or an untrained network's."
    )
    penalty: float = setting(10.0, "The weight of the gradient penalty.", low=0)
    drift: float = setting(1e-6, "The weight that keeps the critics' scores near 0.", low=0)
    input_noise: float = setting(
        10.0, "The reach of uniform noise on the image critic's inputs, in pixel values.", low=0
    )
    average: float = setting(
        0.0, "Sample from a moving average of the weights with this decay.", low=0, high=0.9999
    )
    latents: int = setting(100, "Latent variables, each uniform on [-1, 1].")
    channels: tuple[int, ...] = setting(
        (256, 256, 128, 64),
        "Atari: the generator's channels at 7, 21, 42 and 84 pixels. "
        "With fewer, its last layer enlarges the rest of the way.",
    )
    background: bool = setting(
        False, "Atari: whether each generated pixel has its own bias, from the mean state on."
    )
    critic_channels: tuple[int, ...] = setting(
        (64, 128, 256), "Atari: the image critic's channels at 28, 14 and 7 pixels."
    )
    hidden: tuple[int, ...] = setting((256, 256), "Outside Atari: the generator's dense layers.")
    critic_hidden: tuple[int, ...] = setting(
        (256, 128), "The dense layers of the feature critic and, outside Atari, the image critic."
    )
    kind: Literal["gan", "tiles"] = setting(
        "gan", "What repr and grim rehearse from: the paper's GAN, or the tiles of grim-plus."
    )
    sparse: bool = setting(
        False, "Atari: whether to draw, and judge, only what differs from the median state."
    )
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "That of the GAN's products in an update. Weights stay float32."
    )


@dataclass(frozen=True)
class TilesConfig(Traced):
    """The tile generator. It also takes `generator.states` and `generator.pool_size`."""

    steps: int = setting(4000, "Updates per task.")
    batch_size: int = setting(32, "States per update.")
    places: int = setting(
        24, "Tiles that an update predicts in each state, or with per_game, at each place."
    )
    learning_rate: float = setting(1e-2, "Adam's highest rate. It falls to 0.")
    size: int = setting(
        6, "A tile's side in pixels, which must divide the image's. Flags use 1.", high=84
    )
    codes: int = setting(1024, "The tiles in the codebook. Flags use 96.", high=16_384)
    width: int = setting(128, "Units in each of the network's two layers.")
    per_game: bool = setting(
        False, "Atari: whether each game gets a small generator of its own, which is then frozen."
    )
    choices: int = setting(112, "per_game: the codes that one place may have.", high=256)
