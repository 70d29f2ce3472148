"""rejax's DQN on MinAtar Breakout, over 8 seeds, as in `work.AS_REJAX`. Usage: STEPS REPLAY"""

import sys
import time

import gymnax
import jax
from rejax import DQN

from benchmarks.worker import serve

SEEDS = 8


def main(steps: int, replay: int) -> None:
    env, _ = gymnax.make("Breakout-MinAtar", use_minimal_action_set=False)
    dqn = DQN.create(
        env=env,
        agent_kwargs={"activation": "relu"},
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=32,
        buffer_size=replay,
        fill_buffer=1000,
        batch_size=64,
        learning_rate=2e-3,
        max_grad_norm=10,
        target_update_freq=1000,
        polyak=0.0,
        ddqn=False,
        exploration_fraction=0.25,
    )
    unscored = dqn.replace(eval_callback=lambda *_: 0)
    keys, start = jax.random.split(jax.random.PRNGKey(0), SEEDS), time.perf_counter()
    program = jax.jit(jax.vmap(lambda key: unscored.train(key)[0])).lower(keys).compile()
    compiling, found = time.perf_counter() - start, {}
    evaluate = jax.jit(jax.vmap(lambda state: dqn.eval_callback(dqn, state, state.rng)[1].mean()))

    def facts() -> dict[str, float]:
        scores = evaluate(found["state"])
        spread = float(scores.std(ddof=1))
        return {"score": float(scores.mean()), "score_std": spread, "compile_seconds": compiling}

    serve(lambda: found.update(state=jax.block_until_ready(program(keys))), SEEDS * steps, facts)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
