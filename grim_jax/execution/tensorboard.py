"""TensorBoard logs, if the `tensorboard` setting asks for them: a run per stage and seed."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from grim_jax.engine.driver import Totals
from grim_jax.errors import InputError
from grim_jax.pipeline.plan import Node
from grim_jax.storage.records import Record


def require() -> None:
    if find_spec("tensorboardX") is None:
        raise InputError("TensorBoard logs need an extra: pip install 'grim_jax[tensorboard]'")


class Board:
    """One stage's writers. It has none if the setting is off."""

    def __init__(self, run: Path, node: Node, seeds: Sequence[int]) -> None:
        self._kind = node.kind
        self._writers: list[Any] = []
        if node.recipe.config.tensorboard:
            from tensorboardX import SummaryWriter

            folder = (
                run
                / "tensorboard"
                / node.recipe.config.methods[0]
                / f"{node.kind}-{node.task.partition('/')[2]}"
            )
            self._writers = [SummaryWriter(str(folder / f"seed-{s}"), flush_secs=10) for s in seeds]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for writer in self._writers:
            writer.close()

    def log_metrics(self, step: int, totals: Totals) -> None:
        for row, writer in enumerate(self._writers):
            for name, (total, weight) in totals.items():
                if weight[row]:
                    writer.add_scalar(f"{self._kind}/{name}", total[row] / weight[row], step)

    def log_scores(self, records: Sequence[Record]) -> None:
        for writer, record in zip(self._writers, records, strict=False):
            for score in record.scores:
                writer.add_scalar(f"score/{score.eval_task}", score.mean_return, score.step)
