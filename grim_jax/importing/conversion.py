"""Another library's Atari DQN as a policy of ours."""

from pathlib import Path

import numpy as np

from grim_jax.envs.cartridges import cartridge
from grim_jax.envs.tasks import game_of, task_name
from grim_jax.errors import InputError
from grim_jax.importing.reading import MAX_BYTES, Layer, Weights, read
from grim_jax.networks.imported import ImportedNetwork
from grim_jax.policy import Origin, Policy, fitted
from grim_jax.spec import ATARI

RULES = {"fire": "after-noops", "fire_after_life_loss": True}
"""The `env` settings that stand for both libraries' Atari wrappers."""


def imported(file: Path, task: str) -> Policy:
    """The DQN in a file of Stable-Baselines3 or CleanRL, which was trained on `task`."""
    if not (task := task_name(task)).startswith("atari/"):
        raise InputError(f"only Atari teachers can be imported, and {task} is no Atari game")
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
        weights = read(file.read_bytes())
        policy = _policy(weights, task)
    except (InputError, OSError) as error:
        raise InputError(f"cannot import {file}: {error}") from None
    except Exception as error:  # Given damaged bytes, each library's reader fails in its own ways.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"cannot import {file}: it is truncated or damaged ({cause})") from None
    return policy.with_origin(Origin((task,), RULES, f"a {weights.library} DQN, {file.name}"))


def _policy(weights: Weights, task: str) -> Policy:
    if not all(np.isfinite(array).all() for layer in weights.layers for array in layer):
        raise InputError("some of its weights are NaN or infinite")
    layers = _channels_last(weights.layers) if weights.torch else weights.layers
    *hidden, outputs = (len(layer.bias) for layer in layers[3:])
    network = ImportedNetwork(
        channels=(32, 64, 64),
        kernels=(8, 4, 3),
        strides=(4, 2, 1),
        hidden=tuple(hidden),
        input_scale=1 / 255,
        actions=_actions(outputs, task),
    )
    names = ["conv_0", "conv_1", "conv_2", *(f"dense_{i}" for i in range(len(hidden))), "head"]
    params = {name: layer._asdict() for name, layer in zip(names, layers, strict=True)}
    try:
        return fitted(params, network, ATARI, weights.library)
    except InputError:
        raise InputError("its layers are not the usual DQN's, for 4 frames of 84 x 84") from None


def _channels_last(layers: list[Layer]) -> list[Layer]:
    """PyTorch puts a kernel's outputs first, and flattens an image channel by channel."""
    kernels = [layer.kernel.transpose(2, 3, 1, 0) for layer in layers[:3]]
    first, *rest = (layer.kernel.T for layer in layers[3:])
    by_channel = first.reshape(kernels[-1].shape[-1], -1, first.shape[-1])
    kernels += [by_channel.swapaxes(0, 1).reshape(first.shape), *rest]
    return [Layer(kernel, layer.bias) for kernel, layer in zip(kernels, layers, strict=True)]


def _actions(outputs: int, task: str) -> tuple[int, ...]:
    """The game's minimal set, or all its actions, as Gymnasium's `full_action_space` gives."""
    game = cartridge(game_of(task))
    for actions in game.distinct_actions, game.legal_actions:
        if len(actions) == outputs:
            return actions
    raise InputError(
        f"it has {outputs} actions, and {task} has {len(game.distinct_actions)}. "
        "Was it trained on another game?"
    )
