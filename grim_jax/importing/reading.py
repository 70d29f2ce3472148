"""The weights in a file of Stable-Baselines3 or CleanRL. Each refusal gives its cause alone."""

import io
import json
import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from flax import serialization, traverse_util

from grim_jax.errors import InputError

MAX_BYTES = 500_000_000
"""Of a file, and of what it unpacks to. A Stable-Baselines3 DQN takes 27 MB."""
_ZIP, _PICKLE, _FLAX = b"PK", b"\x80", b"\x81\xa6params"
_NATURE = "<class 'stable_baselines3.common.torch_layers.NatureCNN'>"
_RELU = "<class 'torch.nn.modules.activation.ReLU'>"


class Layer(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray


class Weights(NamedTuple):
    """Three convolutions, then dense layers, with ReLU between. They take pixels in [0, 1]."""

    library: str
    layers: list[Layer]
    torch: bool = True
    """Whether the axes are in PyTorch's order, and not in Flax's."""


def read(content: bytes) -> Weights:
    """The kind of file is told by its content, since CleanRL gives both of its kinds one suffix."""
    if content.startswith(_FLAX):
        tree = serialization.msgpack_restore(content)["params"]
        names = ["Conv_0", "Conv_1", "Conv_2", "Dense_0", "Dense_1"]
        layers = _layers(traverse_util.flatten_dict(tree, sep="."), names, "kernel")
        return Weights("CleanRL", layers, torch=False)
    if content.startswith(_ZIP):
        archive = _opened(content)
        if "_stable_baselines3_version" in archive.namelist():
            return _stable_baselines(archive)
        if "header.npy" in archive.namelist():
            raise InputError("it is a policy file already")
        if not any(name.endswith("/data.pkl") for name in archive.namelist()):
            raise InputError("it is a zip file, but not one of Stable-Baselines3 or PyTorch")
    elif content.startswith(b"version https://git-lfs"):
        raise InputError("it is a Git LFS pointer. Fetch the real file with git lfs pull")
    elif not content.startswith(_PICKLE):
        raise InputError("it is neither a Stable-Baselines3 .zip nor a CleanRL model")
    arrays = _state_dict(content)
    if "q_net.q_net.0.weight" in arrays:
        raise InputError("it is one part of a Stable-Baselines3 model. Give the whole .zip")
    return Weights("CleanRL", _layers(arrays, [f"network.{i}" for i in (0, 2, 4, 7, 9)], "weight"))


def _opened(content: bytes) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        raise InputError("it is truncated or damaged: its zip directory is missing") from None
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_BYTES // 10**6} MB")
    if member := archive.testzip():  # PyTorch checks no checksum.
        raise InputError(f"it is damaged: {member!r} fails its checksum")
    return archive


def _stable_baselines(archive: zipfile.ZipFile) -> Weights:
    # Each object in `data` is a pickle, which we never load, beside its attributes as plain text.
    data = json.loads(archive.read("data"))
    _require_plain_dqn(data)
    arrays = _state_dict(archive.read("policy.pth"))
    online = {name: a for name, a in arrays.items() if not name.startswith("q_net_target.")}
    names = [f"q_net.features_extractor.{n}" for n in ("cnn.0", "cnn.2", "cnn.4", "linear.0")]
    hidden = len(data["policy_kwargs"].get("net_arch") or ())
    names += [f"q_net.q_net.{2 * i}" for i in range(hidden + 1)]
    version = archive.read("_stable_baselines3_version").decode().strip()
    return Weights(f"Stable-Baselines3 {version}", _layers(online, names, "weight"))


def _require_plain_dqn(data: Mapping[str, Any]) -> None:
    """Refuse whatever changes the Q-values and does not show in the weights."""
    module, options = data["policy_class"]["__module__"], data["policy_kwargs"]
    if module == "stable_baselines3.common.policies":
        raise InputError("it is an actor-critic, such as PPO or A2C, and a teacher must be a DQN")
    if module != "stable_baselines3.dqn.policies":
        raise InputError(f"its policy comes from {module!r}, and not from Stable-Baselines3's DQN")
    space = data["observation_space"]
    shape = space.get("_shape", space.get("shape"))  # Early releases of Gym had the second.
    if (shape, dtype := space.get("dtype")) != ([4, 84, 84], "uint8"):
        raise InputError(f"it sees {dtype} of shape {shape}, and not 4 frames of 84 x 84 bytes")
    if options.get("features_extractor_class", _NATURE) != _NATURE:
        raise InputError("it has a features extractor of its own, and not NatureCNN")
    if options.get("net_arch") and options.get("activation_fn", _RELU) != _RELU:
        raise InputError(f"its activation is {options['activation_fn']}, and not ReLU")
    if not options.get("normalize_images", True):
        raise InputError("it has normalize_images=False, so the scale of its input is not known")


def _state_dict(content: bytes) -> Mapping[str, Any]:
    try:
        import torch
    except ImportError:
        raise InputError("reading it needs PyTorch: pip install 'grim_jax[torch]'") from None
    if torch.__version__ < "2.10":  # It compares as a version. See GHSA-63cw-57p8-fm3p.
        raise InputError(
            f"a file can make PyTorch {torch.__version__} run code even when it reads weights "
            "alone. Upgrade to 2.10 or later: pip install 'grim_jax[torch]'"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            found = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        call = re.search(r"GLOBAL ([\w.]+)", str(error))
        raise InputError(
            f"its pickle holds more than weights{f' ({call[1]})' if call else ''}, and loading "
            "that could run code. Only a state dict of tensors is read"
        ) from None
    if not isinstance(found, dict):
        raise InputError(f"it holds a {type(found).__name__}, and not a state dict")
    return {
        str(name): value.detach().float().numpy() if torch.is_tensor(value) else value
        for name, value in found.items()
    }


def _layers(arrays: Mapping[str, Any], names: Sequence[str], kernel: str) -> list[Layer]:
    """The layers of these names, which must be all that there is."""
    wanted = [f"{name}.{part}" for name in names for part in (kernel, "bias")]
    if extra := [name for name in arrays if name not in wanted]:
        raise InputError(f"it is not an Atari DQN that we know, as it has {extra[0]!r}")
    if lacking := [name for name in wanted if name not in arrays]:
        raise InputError(f"it is not an Atari DQN that we know, as it lacks {lacking[0]!r}")
    found = [np.asarray(arrays[name], np.float32) for name in wanted]
    return list(map(Layer, found[::2], found[1::2]))
