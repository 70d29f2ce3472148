"""The size of a stage's large arrays, so that a run that cannot fit is refused before it starts."""

import math
from typing import Any

import jax

from grim_jax import capacity
from grim_jax.agents.config import LearnerConfig
from grim_jax.engine.devices import layout
from grim_jax.generators.baselines import RealStates
from grim_jax.generators.limited import LimitedStates
from grim_jax.generators.tiles import Tiles
from grim_jax.pipeline.methods import collected_states
from grim_jax.pipeline.plan import Node, pool_size
from grim_jax.policy import fresh_policy
from grim_jax.spec import Spec

_STORES = RealStates, LimitedStates


def require_memory(node: Node, seeds: int) -> None:
    parts = bytes_by_setting(node)
    advice = f"Lower {max(parts, key=lambda name: parts[name])}, or run fewer seeds at a time."
    devices = layout(seeds)
    # An accelerator holds its own share. CPU devices are all in one memory.
    rows = len(devices.rows) if jax.default_backend() == "cpu" else devices.share
    what = f"{node.kind} {node.task} with {seeds} seed(s)"
    capacity.require(rows * sum(parts.values()), what, advice)


def bytes_by_setting(node: Node) -> dict[str, int]:
    """What one seed holds at once, under the setting that governs it. Scratch space is left out."""
    config, spec = node.config, node.config.spec
    state = math.prod(spec.shape) * (4 if spec.dtype == "float32" else 1)
    step, label = state // spec.history + 12, 4 * spec.actions
    parts = {"eval.episodes": config.eval.episodes * 5 * state}
    earlier = node.parents.get("previous_generator")
    if earlier and earlier.source and isinstance(earlier.source.generator, _STORES):
        parts["generator.states"] = earlier.source.generator.per_task * len(earlier.tasks) * state
    if node.kind in ("teacher", "twin") and not node.given:
        c = config.teacher
        parts |= _learner(c, "teacher", spec)
        if c.algorithm == "dqn":
            parts["teacher.replay_size"] = min(c.replay_size, c.steps) * step
        else:
            parts["teacher.envs"] = c.envs * c.rollout * state
    elif node.kind in ("ltm", "scratch"):
        parts |= _learner(config.ltm, "ltm", spec)
        if node.kind == "ltm":
            replay = min(config.ltm.replay_size, config.ltm.steps)
            parts["ltm.replay_size"] = replay * (step + label)
        parts["ltm.pool_size"] = pool_size(node) * (state + label)
    elif node.kind == "fisher":
        parts["ewc.states"] = 5 * config.ewc.states * (step + label)
    elif node.kind == "generator":
        stores = node.source and isinstance(node.source.generator, _STORES)
        collected = collected_states(config) * (step + label + (state if stores else 0))
        parts["generator.states"] = parts.get("generator.states", 0) + collected
        if not stores:
            parts["generator.pool_size"] = pool_size(node) * state
            parts["generator.batch_size"] = config.generator.batch_size * 8 * state
        if node.source and isinstance(node.source.generator, Tiles):
            tiles = node.source.generator.suited(spec)
            del parts["generator.batch_size"]
            places = (spec.shape[0] // tiles.size) ** 2
            parts["generator.states"] += collected_states(config) * places * 4
            parts["tiles.batch_size"] = tiles.batch_size * tiles.places * tiles.codes * 12
            parts["tiles.width"] = 16 * tiles.width * (tiles.width + tiles.codes)
    return parts


def _learner(config: LearnerConfig, name: str, spec: Spec) -> dict[str, int]:
    policy: Any = jax.eval_shape(lambda: fresh_policy(config.network, spec, jax.random.key(0)))
    weights = sum(4 * math.prod(leaf.shape) for leaf in jax.tree.leaves(policy))
    return {
        f"{name}.network": 4 * weights,  # With the gradient, the optimiser and the kept copy.
        f"{name}.batch_size": config.batch_size * 4 * math.prod(spec.shape),
    }
