"""The field's baselines, `joint`, cycles and orders, in whole runs on toy games."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

import grim_jax
from grim_jax import statistics
from grim_jax.agents import packnet
from grim_jax.cli import main
from grim_jax.config.files import to_toml
from grim_jax.execution.orders import later_orders
from tests.toys import A, B, C, Signal, refused, run, same_bits, stored, toy_config, use_games

pytestmark = pytest.mark.system
METHODS = ["finetune", "clear", "packnet", "progress-compress", "joint"]
SETTINGS = {"seeds": [0], "baseline": {"reservoir": 600}, "ewc": {"states": 64}}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_games({A: Signal(0), B: Signal(1)}, patch.setattr)
        out = tmp_path_factory.mktemp("baselines")
        yield run(out, methods=METHODS, cycles=2, eval={"unseen": True}, **SETTINGS)


def states_of(channel):
    return jax.vmap(lambda cell: Signal(channel).observe((cell, 0)))(np.arange(6))


def test_each_baseline_has_its_signature(done):
    kept = statistics.retention_matrix(done).set_index(["method", "after", "task"])["retained"]
    for method in METHODS[:4]:
        assert min(kept[method, A, A], kept[method, f"{A}#2", A]) > 0.9, method
    assert kept["finetune", B, B] > 0.9 and kept["finetune", B, A] < 0.3
    for method in "clear", "packnet", "joint":
        assert min(kept[method, f"{B}#2", A], kept[method, f"{B}#2", B]) > 0.9, method


def test_packnet_forgets_exactly_nothing(done):
    before, after = (done.policy("packnet", 0, turn, task=A) for turn in (A, B))
    assert same_bits(before(states_of(0)), after(states_of(0)))
    assert not same_bits(before(states_of(0)), done.policy("packnet", 0, B)(states_of(0)))
    assert statistics.by_seed(done, "packnet", "forgetting").to_numpy().tolist() == [[0]]


def test_packnet_gives_each_turn_at_most_a_quarter_of_what_is_free(done):
    packed, shares = None, []
    for turn in A, B:
        packed = packnet.claimed(packed, jax.device_get(done.policy("packnet", 0, turn).params))
        shares += [np.mean(owner > 0) for owner in packed["owner"].values()]
    # Free weights start at 0, and those that the game never moves stay free.
    assert shares[0] == pytest.approx(1 / 4, abs=1e-3) and shares[0] < shares[1] <= 1 / 4 + 3 / 16


def test_joint_has_no_learned_score(done):
    rows = done.summary.query("method == 'joint'")
    assert rows[["learned", "forgetting"]].isna().all(axis=None) and rows["retained"].notna().all()


def test_cycles_share_their_teachers_and_score_unseen_games(done):
    assert len(list(done.path.glob("stages/teacher-*"))) == 2
    first = done.scores.query("method == 'finetune' and stage == 'ltm' and train_task == @A")
    assert set(first["eval_task"]) == {A, B}


def test_tables_say_what_each_method_needs(done, capsys):
    table = pd.read_csv(done.path / "methods.csv", index_col="method")
    assert table["needs_label"].tolist() == [False, False, True, False, False]
    assert table["stores"].tolist() == [
        *("nothing", "real transitions", "masks and heads", "a Fisher", "every game and teacher")
    ]
    turn, statistics_steps = 8192 + 4800, 2000
    assert table["game_steps"]["finetune"] == table["game_steps"]["packnet"] == 4 * turn
    assert table["game_steps"]["clear"] == 4 * turn + 3 * 600
    assert table["game_steps"]["joint"] == 2 * (8192 + statistics_steps) + 4 * 4800
    assert main(["report", str(done.path), "--latex"]) == 0
    texts = [(done.path / name).read_text() for name in ("report.html", "summary.tex")]
    for text in capsys.readouterr().out, *texts:
        assert all(word in text for word in ("needs label", "real transitions", f"{4 * turn:,}"))


def test_only_those_that_reinforce_on_old_weights_have_a_transfer_by_area(done):
    table = statistics.measures(done).query("measure == 'auc_transfer'")
    assert set(table["method"]) == set(METHODS[:4])


def test_scoring_again_uses_packnets_masks(done):
    again = grim_jax.evaluate(done).set_index(["method", "task"])["final"]
    assert again.tolist() == done.summary["final"].tolist()


def test_plasticity_is_measured_at_each_boundary(done, capsys):
    assert main(["plasticity", str(done.path), "--states", "32"]) == 0
    table = pd.read_csv(done.path / "plasticity.csv")
    assert table.groupby("method", sort=False).size().tolist() == [4, 4, 4, 4, 1]
    assert table["rank"].between(2, 12).all()  # Two games of six states.
    assert table["dormant"].between(0, 1, "left").all() and (table["features"] == 32).all()
    assert "--states must be" in refused(capsys, "plasticity", done.path, "--states", "1")


def test_orders_share_teachers_and_report_together(toy_games, no_page, tmp_path, capsys):
    done = run(tmp_path, methods=["none"], seeds=[0, 1], orders=2)
    assert [order.tasks for order in done.orders] == [[A, B], [B, A]]
    assert len(list(tmp_path.glob("**/teacher-*"))) == 2
    table = pd.read_csv(tmp_path / "orders/measures.csv").set_index("measure").loc["retention"]
    each = [statistics.by_seed(order, "none").mean(axis=None) for order in done.orders]
    assert (table["orders"], table["seeds"]) == (2, 2)
    assert table["mean"] == pytest.approx(np.mean(each))
    before = stored(tmp_path)
    assert main(["run", str(tmp_path / "config.toml"), "--out", str(tmp_path)]) == 0
    assert stored(tmp_path) == before and "over 2 orders" in capsys.readouterr().out
    grim_jax.report(done, latex=True)
    assert "orders and seeds" in (tmp_path / "orders/summary.tex").read_text()
    assert json.loads((tmp_path / "orders/2/manifest.json").read_text())["tasks"] == [B, A]


def test_more_orders_keep_the_first_ones(tmp_path, capsys):
    def orders(n):
        config = toy_config(tasks=[A, B, C], orders=n)
        return [config.tasks, *(later.tasks for later, _ in later_orders(config, tmp_path))]

    assert orders(6)[:3] == orders(3) and len(set(orders(6))) == 6
    (file := tmp_path / "toy.toml").write_text(to_toml(toy_config(orders=3)))
    assert "only 2 orders" in refused(capsys, "run", file, "--out", tmp_path / "run")
    assert "one order" in refused(capsys, "submit", file, "--out", tmp_path / "run", "--dry-run")
    assert not (tmp_path / "run").exists()
