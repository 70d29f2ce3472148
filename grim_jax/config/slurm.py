"""What each Slurm job asks for."""

import math
import re
from dataclasses import dataclass

from grim_jax.errors import InputError
from grim_jax.settings import setting

_OURS = {"array", "dependency", "error", "job-name", "nodes", "ntasks", "output", "signal", "time"}


@dataclass(frozen=True)
class SlurmConfig:
    """Read by `grim-jax submit` alone. No stage's key depends on it."""

    partition: str = setting("", "The partition. Empty takes the cluster's default.")
    time: str = setting("4:00:00", "Each job's limit, as Slurm spells it: 90, 4:00:00 or 2-0.")
    gpus: int = setting(0, "GPUs per job, all on one node.", low=0)
    cpus: int = setting(2, "Cores per job.")
    memory: str = setting("", "Memory per job, such as 64G. Empty takes the cluster's default.")
    save_seconds: int = setting(120, "How long before its limit a job is told to save.", high=65535)
    options: tuple[str, ...] = setting((), "More of sbatch's options, such as account=lab.")

    @property
    def minutes(self) -> int:
        found = re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,7}(?::\d{1,2}){0,2})", self.time)
        if not found:
            raise InputError(f"slurm.time must be like 90, 4:00:00 or 2-0, not {self.time!r}")
        parts = [int(part) for part in found[2].split(":")]
        units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
        seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
        return 1440 * int(found[1] or 0) + math.ceil(seconds / 60)

    @property
    def memory_bytes(self) -> int | None:
        """None if the cluster decides, or if the job asks for a whole node's, with 0."""
        found = re.fullmatch(r"(\d+)([KMGT]?)B?", self.memory.upper().replace(" ", ""))
        return (int(found[1]) << 10 * " KMGT".index(found[2] or "M") if found else 0) or None

    def parameters(self) -> dict[str, object]:
        """Checked, as submitit takes them."""
        if 60 * self.minutes <= self.save_seconds:
            raise InputError(
                f"slurm.time ({self.time}) must exceed slurm.save_seconds ({self.save_seconds})"
            )
        if not re.fullmatch(r"(\d+([KMGT]B?)?)?", memory := self.memory.upper().replace(" ", "")):
            raise InputError(f"slurm.memory must be like 500M or 64G, not {self.memory!r}")
        if not self.partition.isprintable():
            raise InputError(f"slurm.partition cannot be {self.partition!r}")
        # Dependants of a failed job leave the queue, where they would wait for ever.
        more: dict[str, object] = {"requeue": True, "kill-on-invalid-dep": "yes"}
        for option in self.options:
            name, equals, value = option.removeprefix("--").partition("=")
            if not re.fullmatch(r"[a-z][a-z-]*", name) or not value.isprintable():
                raise InputError(f"slurm.options must be like account=lab, not {option!r}")
            if name in _OURS:
                raise InputError(f"slurm.options cannot set {name}, which grim-jax sets")
            more[name] = value if equals else True
        return {
            "partition": self.partition or None,
            "time": self.minutes,
            "gpus_per_node": self.gpus or None,
            "cpus_per_task": self.cpus,
            "mem": memory or None,
            "signal_delay_s": self.save_seconds,
            "additional_parameters": more,
        }
