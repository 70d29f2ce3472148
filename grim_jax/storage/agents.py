"""The agent file: a policy file that also holds the LTM's memories, its settings and its scores."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from grim_jax import frozen, zoo
from grim_jax.errors import InputError
from grim_jax.files import read_archive, write_archive
from grim_jax.policy import Policy, contents
from grim_jax.spec import Spec
from grim_jax.stage import Params
from grim_jax.storage.records import Kind, Score

FORMAT_VERSION = 1
_HEADER = "agent/header"


@dataclass(frozen=True, eq=False)
class Agent:
    """All that crosses from an LTM's last game to the next, and what its games scored."""

    method: str
    variant: dict[str, object] | None
    """The method as a config's variant. None if it is built in, or needs a user's code."""
    settings: dict[str, object]
    """Those of its run, by dotted name."""
    tasks: tuple[str, ...]
    scores: list[tuple[Kind, str, list[Score]]]
    """The last scores of random play, of the teacher and of the LTM, after each game."""
    memories: dict[str, tuple[str | None, Params]]
    """By kind: its source of pseudo-states, and its arrays."""


@dataclass(frozen=True, eq=False)
class AgentFile:
    name: str
    agent: Agent
    spec: Spec
    weights: dict[str, np.ndarray]
    """The LTM's, by path."""
    own_network: bool
    digest: str


def write_agent(path: Path, agent: Agent, ltm: Policy) -> None:
    arrays, structure = jax.tree.flatten({kind: m[1] for kind, m in agent.memories.items()})
    places = jax.tree.unflatten(structure, range(len(arrays)))
    header = {
        "format_version": FORMAT_VERSION,
        **{name: getattr(agent, name) for name in ("method", "variant", "settings", "tasks")},
        "scores": [[kind, task, [s._asdict() for s in rows]] for kind, task, rows in agent.scores],
        "memories": {kind: [m[0], places[kind]] for kind, m in agent.memories.items()},
    }
    named = {f"agent/{i}": np.asarray(array) for i, array in enumerate(arrays)}
    write_archive(path, {**contents(ltm), _HEADER: np.array(json.dumps(header)), **named})


def read_agent(name: str) -> AgentFile:
    """It holds arrays and JSON: opening it runs no code."""
    if zoo.locate(name).is_dir():
        raise InputError(f"{name} is a folder. grim-jax export makes an agent file from a run")
    arrays = read_archive(zoo.locate(name), "an agent file")
    if _HEADER not in arrays:
        raise InputError(f"{name} has no memory or games to go on from: grim-jax export adds them")
    digest = hashlib.sha256()
    for key, array in sorted(arrays.items()):
        digest.update(key.encode() + array.tobytes())
    try:
        policy, header = (json.loads(arrays.pop(key).item()) for key in ("header", _HEADER))
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"its format is {header['format_version']}: upgrade grim_jax")
        agent, spec = _agent(header, arrays), Spec(**policy["spec"])
        own_network = policy["network"] is None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"cannot open {name} as an agent file: {error}") from None
    weights = {key: array for key, array in arrays.items() if not key.startswith("agent/")}
    return AgentFile(name, agent, spec, weights, own_network, digest.hexdigest())


def _agent(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Agent:
    scores = [(Kind(k), task, [Score(**row) for row in rows]) for k, task, rows in header["scores"]]
    memories = {
        kind: (source, jax.tree.map(lambda i: arrays[f"agent/{i}"], places))
        for kind, (source, places) in header["memories"].items()
    }
    settings, tasks = {**frozen.DEFAULTS, **header["settings"]}, tuple(header["tasks"])
    return Agent(header["method"], header["variant"], settings, tasks, scores, memories)
