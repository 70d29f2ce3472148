"""MountainCar and Acrobot in JAX, so that whole runs compile. Tests hold them to Gymnasium's.

The dynamics are those of Sutton and Barto's "Reinforcement Learning: An Introduction".
"""

from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array

from grim_jax.envs.compiled import Game
from grim_jax.spec import CLASSIC, Spec


class Physics(Protocol):
    """A system that an action pushes with force -1, 0 or 1."""

    def start(self, key: Array) -> Array: ...

    def push(self, state: Array, force: Array) -> tuple[Array, Array, Array]:
        """The next state, the reward, and whether the goal is reached."""

    def observe(self, state: Array) -> Array: ...


@dataclass(frozen=True)
class MountainCar:
    """Position and velocity. Every step costs 1."""

    def start(self, key: Array) -> Array:
        return jnp.stack([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0])

    def push(self, state: Array, force: Array) -> tuple[Array, Array, Array]:
        position, velocity = state
        velocity = (velocity + 0.001 * force - 0.0025 * jnp.cos(3 * position)).clip(-0.07, 0.07)
        position = (position + velocity).clip(-1.2, 0.6)
        velocity = jnp.where(position <= -1.2, jnp.maximum(velocity, 0), velocity)
        return jnp.stack([position, velocity]), jnp.float32(-1), (position >= 0.5) & (velocity >= 0)

    def observe(self, state: Array) -> Array:
        return state


@dataclass(frozen=True)
class Acrobot:
    """Two angles and their speeds. Every step costs 1, but the one that reaches the goal."""

    def start(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)

    def push(self, state: Array, force: Array) -> tuple[Array, Array, Array]:
        def stage(slope: Array, lead: Array) -> tuple[Array, Array]:
            slope = _acrobot_slope(state + lead * slope, force)
            return slope, slope

        # One Runge-Kutta step of 0.2 s. As a loop, XLA computes each slope once.
        _, k = jax.lax.scan(stage, jnp.zeros(4), jnp.array([0, 0.1, 0.1, 0.2]))
        state = state + 0.2 * (k[0] + 2 * k[1] + 2 * k[2] + k[3]) / 6
        angles = (state[:2] + jnp.pi) % (2 * jnp.pi) - jnp.pi
        top_speeds = jnp.pi * jnp.array([4, 9])
        reached = -jnp.cos(angles[0]) - jnp.cos(angles.sum()) > 1
        state = jnp.concatenate([angles, state[2:].clip(-top_speeds, top_speeds)])
        return state, reached - 1.0, reached

    def observe(self, state: Array) -> Array:
        cos, sin = jnp.cos(state), jnp.sin(state)
        return jnp.stack([cos[0], sin[0], cos[1], sin[1], state[2], state[3]])


def _acrobot_slope(state: Array, torque: Array) -> Array:
    """The equations of motion, for links of unit mass, length and moment of inertia."""
    shoulder, elbow, shoulder_speed, elbow_speed = state
    inertia, coupling = 3.5 + jnp.cos(elbow), 1.25 + jnp.cos(elbow) / 2
    bend = jnp.sin(elbow) / 2
    on_elbow = 4.9 * jnp.sin(shoulder + elbow)
    on_shoulder = 14.7 * jnp.sin(shoulder) + on_elbow
    on_shoulder -= bend * elbow_speed * (elbow_speed + 2 * shoulder_speed)
    elbow_gain = torque + coupling / inertia * on_shoulder - bend * shoulder_speed**2 - on_elbow
    elbow_gain /= 1.25 - coupling**2 / inertia
    shoulder_gain = -(coupling * elbow_gain + on_shoulder) / inertia
    return jnp.stack([shoulder_speed, elbow_speed, shoulder_gain, elbow_gain])


PHYSICS: dict[str, Physics] = {"MountainCar-v0": MountainCar(), "Acrobot-v1": Acrobot()}


@dataclass(frozen=True)
class ClassicControl(Game):
    """Its observation is zero-padded to the length that `spec` gives."""

    physics: Physics
    sticky_actions: float = 0.0
    spec: Spec = CLASSIC

    def start(self, key: Array) -> tuple[Array, Array]:
        return self.physics.start(key), jnp.int32(1)

    def move(
        self, state: tuple[Array, Array], key: Array, action: Array
    ) -> tuple[tuple[Array, Array], Array, Array]:
        body, previous = state
        if self.sticky_actions:
            action = jnp.where(jax.random.bernoulli(key, self.sticky_actions), previous, action)
        body, reward, reached = self.physics.push(body, action - 1)
        return (body, action), reward, reached

    def observe(self, state: tuple[Array, Array]) -> Array:
        seen = self.physics.observe(state[0])
        return jnp.pad(seen, (0, self.spec.shape[0] - len(seen)))
