"""CLEAR (Rolnick et al. 2019) for Q-learning: replay old transitions, and keep to old outputs."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from grim_jax.agents.acting import act, outcome, start
from grim_jax.agents.collection import EPSILON, Collected, Collection
from grim_jax.agents.config import TeacherConfig
from grim_jax.agents.replay import Replay
from grim_jax.envs.base import Env
from grim_jax.losses import distillation_error, dqn_loss
from grim_jax.policy import Policy
from grim_jax.stage import Metrics

Transitions = dict[str, Array]
"""A row each: `state`, its `q`, the `action`, `reward`, `terminal`, `valid` and next `frame`."""
TEMPERATURE = 0.01
"""What turns Q-values into a policy to clone. It is that of Rusu et al. (2016)."""


class Reservoir(NamedTuple):
    """A `Replayed`."""

    transitions: Transitions
    discount: Array
    cloning: Array
    replay_weight: Array
    policy_cloning: Array

    def loss(self, policy: Policy, target: Policy, key: Array, n: int) -> Array:
        rows = jax.random.randint(key, (n,), 0, len(self.transitions["action"]))
        t = jax.tree.map(lambda column: column[rows], self.transitions)
        older = t["state"].reshape(n, -1, policy.spec.history)[..., 1:]
        after = jnp.concatenate([older, t["frame"][..., None]], axis=-1).reshape(t["state"].shape)
        q = policy.apply(policy.params, t["state"])
        error = dqn_loss(
            q,
            t["action"],
            reward=t["reward"],
            terminal=t["terminal"],
            q_next=target(after),
            discount=self.discount,  # type: ignore[arg-type]
            valid=t["valid"],
        )
        cloned = self.cloning * distillation_error(q, t["q"]).mean() / q.shape[1]
        ours, stored = (jax.nn.log_softmax(x / TEMPERATURE) for x in (q, t["q"]))
        moved = TEMPERATURE * optax.losses.kl_divergence_with_log_targets(ours, stored).mean()
        return self.replay_weight * error + cloned + self.policy_cloning * moved


@dataclass(frozen=True)
class Experience:
    """A `Stage`, as `Collection` is, that also keeps what each action led to."""

    config: TeacherConfig
    env: Env
    steps: int

    @property
    def stride(self) -> int:
        return Collection(self.env, self.steps).stride

    def init(self, key: Array, policy: Policy) -> Collected:
        actor, spec = start(self.env, key, self.stride), self.env.spec
        taken = outcome(self.config, jnp.zeros(self.stride, jnp.int32), actor.timestep)
        extras = jnp.zeros((self.stride, spec.actions)), taken
        return Collected(
            actor, Replay.empty(spec, self.steps + self.stride, actor.timestep, extras)
        )

    def step(
        self, state: Collected, policy: Policy, key: Array, iteration: Array
    ) -> tuple[Collected, Metrics]:
        q = policy(state.actor.observation)
        actor, action = act(self.env, state.actor, q, EPSILON, key)
        extras = q, outcome(self.config, action, actor.timestep)
        replay = state.replay.write(iteration, state.actor.timestep, extras)
        return Collected(actor, replay.write(iteration + 1, actor.timestep, extras)), {}


def transitions(collected: Collected, key: Array) -> Transitions:
    """All of a finished `Experience`, in random order."""
    replay, envs = collected.replay, len(collected.actor.score)
    time, env = jnp.divmod(jax.random.permutation(key, (collected.length - 1) * envs), envs)
    q, taken = replay.extras_at(time, env)
    columns = {name: getattr(taken, name) for name in ("action", "reward", "terminal", "valid")}
    states, frames = replay.observations_at(time, env), replay.frames[time + 1, env]
    return {"state": states, "q": q, "frame": frames, **columns}
