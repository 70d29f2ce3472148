"""The size of a stage's large arrays, so that a run that cannot fit is refused before it starts."""

import jax

from grim_jax import capacity
from grim_jax.engine.devices import layout
from grim_jax.pipeline.plan import Node

_INPUTS = ("eval.episodes", "generator.states", "generator.pool_size", "ltm.pool_size")
"""What is made again at a resume. A checkpoint holds the rest."""


def require_memory(
    node: Node, seeds: int, resuming: bool = False, available: int | None = None
) -> None:
    """While a stage resumes, its state is held twice: as it was read, and on the device."""
    parts = bytes_by_setting(node)
    if resuming:
        parts = {
            name: size * (1 if name.startswith(_INPUTS) else 2) for name, size in parts.items()
        }
    advice = f"Lower {max(parts, key=lambda name: parts[name])}, or run fewer seeds at a time."
    devices = layout(seeds)
    # An accelerator holds its own share. CPU devices are all in one memory.
    rows = len(devices.rows) if jax.default_backend() == "cpu" else devices.share
    what = f"{'resuming ' * resuming}{node.kind} {node.task} with {seeds} seed(s)"
    advice = "Give the job more memory." if resuming else advice
    capacity.require(rows * sum(parts.values()), what, advice, available)


def bytes_by_setting(node: Node) -> dict[str, int]:
    """What one seed holds at once, under the setting that governs it. Scratch space is left out."""
    scoring = 5 * node.recipe.config.eval.episodes * node.recipe.family.spec.state_bytes
    return {"eval.episodes": scoring, **node.part.footprint(len(node.tasks))}
