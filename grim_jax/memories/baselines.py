"""What the reinforcement baselines keep: CLEAR's transitions, and PackNet's masks."""

from collections.abc import Mapping

import numpy as np

from grim_jax import frozen
from grim_jax.agents import clear, packnet
from grim_jax.engine import activities
from grim_jax.engine.training import of_seed
from grim_jax.engine.work import Work
from grim_jax.memories.base import Memory, Recalled
from grim_jax.policy import Policy
from grim_jax.storage.records import Kind, Record, Result, Role


class StoredTransitions(Memory):
    """A fixed number of them, in which every turn so far has an equal share."""

    kind, role, section = Kind.RESERVOIR, Role.PREVIOUS_RESERVOIR, "baseline"
    reads, stores_states = (Role.LTM,), True

    @property
    def game_steps(self) -> int:
        return self.config.baseline.reservoir

    def identity(self, games: int) -> Mapping[str, object]:
        return {"size": self.config.baseline.reservoir}

    def recall_identity(self) -> Mapping[str, object]:
        c = self.config.baseline
        changed = frozen.changed(c, "baseline")
        weights = {k: v for k, v in changed.items() if k in ("replay_weight", "policy_cloning")}
        return {"cloning": c.cloning, **weights}

    def run(self, work: Work) -> list[Result]:
        size, keys = self.config.baseline.reservoir, work.keys(activities.SAMPLES)
        stage = clear.Experience(self.config.teacher, work.env, size)
        played = work.drive(activities.TRANSITIONS, stage, work.policy(Role.LTM)).finish()
        latest = work.layout.gather(work.layout.each_seed(clear.transitions, played, keys))
        results = []
        for i, (seed, kept) in enumerate(zip(work.seeds, work.lineages(self.role), strict=True)):
            rows = of_seed(latest, np.s_[i, : max(1, size // work.turn)])
            if old := next(kept, None):
                stay = np.random.default_rng([seed, work.turn]).permutation(len(old["q"]))
                stay = stay[: size - len(rows["q"])]
                rows = {name: np.concatenate([old[name][stay], new]) for name, new in rows.items()}
            results.append(Result(Record(), rows))
        return results

    def recall(self, work: Work, ltm: Policy) -> Recalled:
        c = self.config.baseline
        numbers = self.config.teacher.discount, c.cloning, c.replay_weight, c.policy_cloning
        each = (np.full(len(work.seeds), x, np.float32) for x in numbers)
        return Recalled(replayed=clear.Reservoir(work.kept(self.role), *each))  # type: ignore[arg-type]

    def footprint(self, games: int) -> Mapping[str, int]:
        return {name: 3 * size for name, size in self.recall_footprint().items()}

    def recall_footprint(self) -> Mapping[str, int]:
        each = self.spec.state_bytes + self.spec.step_bytes
        return {"baseline.reservoir": self.config.baseline.reservoir * each}


class Masks(Memory):
    """Which game owns each weight, and each game's own biases and output layer."""

    kind, role, section = Kind.MASKS, Role.PREVIOUS_MASKS, "baseline"
    reads, needs_label = (Role.LTM,), True

    def identity(self, games: int) -> Mapping[str, object]:
        return {}

    def run(self, work: Work) -> list[Result]:
        pairs = zip(work.lineages(self.role), work.lineages(Role.LTM), strict=True)
        return [Result(Record(), packnet.claimed(next(old, None), next(new))) for old, new in pairs]

    def recall(self, work: Work, ltm: Policy) -> Recalled:
        return Recalled(packed=work.kept(self.role))

    def footprint(self, games: int) -> Mapping[str, int]:
        return {}
