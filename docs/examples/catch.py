"""An env in gymnax's style, compiled with the learner. Catch a falling ball, or dodge it."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp

import grim_jax

SIDE = 6


class Catch:
    def action_space(self, params):
        return SimpleNamespace(n=3)

    def reset(self, key, params):
        state = {"row": 0, "column": jax.random.randint(key, (), 0, SIDE), "paddle": SIDE // 2}
        return self.observe(state, params), state

    def step(self, key, state, action, params):
        paddle = jnp.clip(state["paddle"] + action - 1, 0, SIDE - 1)
        state = {**state, "row": state["row"] + 1, "paddle": paddle}
        done = state["row"] == SIDE - 1
        reward = done * (paddle == state["column"]) * params["prize"]
        return self.observe(state, params), state, reward, done, {}

    def observe(self, state, params):
        board = jnp.zeros((SIDE, SIDE, 3), bool).at[-1, state["paddle"], 0].set(True)
        return board.at[state["row"], state["column"], params["colour"]].set(True)


balls = grim_jax.gymnax_family(
    "balls",
    {
        "catch": (Catch(), {"prize": 1.0, "colour": 1}),
        "dodge": (Catch(), {"prize": -1.0, "colour": 2}),
    },
)
