from dataclasses import replace

import chex
import jax
import numpy as np
import pytest

from grim_jax.consolidation.config import LTMConfig
from grim_jax.consolidation.ltm import Consolidate, ConsolidateInputs
from grim_jax.consolidation.objectives import SquaredError
from grim_jax.engine.training import of_seed, stack
from grim_jax.envs.compiled import CompiledEnv
from grim_jax.generators.stages import Draw, DrawInputs, Pool
from grim_jax.policy import fresh_policy
from tests.toys import TINY, TWO_STATES, StayOrLeave, drive

ENV = CompiledEnv(StayOrLeave(), time_limit=3)
CONFIG = LTMConfig(
    steps=4000, replay_size=100, optimiser="adam", learning_rate=2e-2, schedule="cosine",
    epsilon=1.0, alpha=0.75, network=TINY,
)  # fmt: skip
STATES = np.eye(2, dtype=bool)
LTM, TEACHER = (fresh_policy(TINY, TWO_STATES, jax.random.key(i)) for i in range(2))


class PaysForOne(StayOrLeave):
    def move(self, state, key, action):
        return state, action.astype("float32"), state > 0


def inputs(pool, seeds=1):
    return stack([ConsolidateInputs(LTM, TEACHER, (np.float32(1), np.float32(0.5)), pool)] * seeds)


def consolidated(config, pool, shares=2):
    stage = Consolidate(config, ENV, SquaredError(), shares)
    return of_seed(drive(stage, inputs=inputs(pool)).finish().learner.policy, 0)


def test_the_ltm_learns_normalised_targets_and_keeps_the_pseudo_states_labels():
    pseudo, label = np.ones((1, 1, 2), bool), np.float32([[[3, -3]]])
    ltm = consolidated(CONFIG, Pool(pseudo, label))
    np.testing.assert_allclose(ltm(STATES), (TEACHER(STATES) - 1) / 0.5, atol=0.02)
    np.testing.assert_allclose(ltm(pseudo[0]), label[0], atol=0.02)


@pytest.mark.parametrize("shares", [2, 5])
def test_alpha_weighs_the_teacher_against_rehearsal_however_the_batch_is_split(shares):
    # Rehearsal wants 0 where the teacher wants t. State 0 is a share p of what the LTM meets,
    # so the best value is alpha p t / (alpha p + 1 - alpha). Over the 4 equally likely ways
    # that a game opens, random play shows state 0 in 22 of 29 observations.
    ltm = consolidated(CONFIG, Pool(STATES[None, :1], np.zeros((1, 1, 2), np.float32)), shares)
    ratio = ltm(STATES)[0] / ((TEACHER(STATES)[0] - 1) / 0.5)
    weight = 0.75 * 22 / 29
    assert ratio.tolist() == pytest.approx([weight / (weight + 0.25)] * 2, abs=0.02)


@pytest.mark.parametrize(
    ("guidance", "shares"),
    [(0.0, [0, 0, 0, 0]), (0.5, [0.75, 0.25, 0, 0]), (1.0, [7 / 8, 5 / 8, 3 / 8, 1 / 8])],
)
def test_the_teachers_share_of_the_actions_fades_over_the_guided_part(guidance, shares):
    # The game pays 1 for each of its ten actions that is the teacher's, and the LTM never learns.
    def always(action):
        head = {"kernel": np.zeros((16, 2), np.float32), "bias": np.eye(2, dtype="f")[action]}
        return LTM.replace(params={**LTM.params, "head": head})

    config = replace(CONFIG, steps=40_000, envs=8, update_period=10**6, epsilon=0.0)
    stage = Consolidate(
        replace(config, guidance=guidance), CompiledEnv(PaysForOne(), 10), SquaredError("raw")
    )
    driver = drive(stage, inputs=stack([ConsolidateInputs(always(0), always(1), (0.0, 1.0), None)]))
    quarters = [driver.advance(driver.length * i // 4)["return"] for i in range(1, 5)]
    found = [float(total[0] / episodes[0]) / 10 for total, episodes in quarters]
    assert found == pytest.approx(shares, abs=0.02)


def test_a_seed_in_a_batch_equals_that_seed_alone():
    stage = Consolidate(replace(CONFIG, steps=40), ENV, SquaredError())
    batch, alone = drive(stage, [3, 7], inputs(None, 2)), drive(stage, [7], inputs(None))
    chex.assert_trees_all_close(of_seed(batch.finish(), 1), of_seed(alone.finish(), 0), atol=1e-4)


def test_pseudo_states_are_labelled_as_stored():
    class Blurry:
        def sample(self, params, key, n, spec):
            return spec.quantise(jax.random.uniform(key, (n, 2)))

    stage = Draw(Blurry(), TWO_STATES, 600)
    pool = of_seed(drive(stage, inputs=stack([DrawInputs({}, LTM)])).finish(), 0)
    states, labels = jax.device_put(pool).sample(jax.random.key(0), 100)
    assert len(np.unique(states, axis=0)) == 4
    np.testing.assert_allclose(labels, LTM(states), atol=1e-6)
