import pytest

from grim_jax.reporting import overviews
from grim_jax.results import tables
from grim_jax.results.study import study
from grim_jax.storage.folder import Finished, Folder
from grim_jax.storage.manifest import Manifest, MethodEntry, StageEntry
from grim_jax.storage.records import Record, Result, Score


def stage(kind, task, means, seed=0, std=0.5, capped=0):
    scores = [Score(0, game, mean, std, 30, capped) for game, mean in means]
    key = f"{kind}-{task}"
    return Finished("grim", seed, kind, task, key, Record(scores=scores))


def history(teacher, seed=0):
    return [
        stage("random", "a", [("a", 0.6)], seed),
        stage("teacher", "a", [("a", 99), ("a", teacher)], seed, capped=3),
        stage("ltm", "a", [("a", 0), ("a", 8.6)], seed),
        stage("ltm", "b", [("a", 8.6), ("b", 1), ("a", 5.6), ("b", 7)], seed),
    ]


def test_retained_and_forgetting_by_hand():
    row = tables.summary(history(10.6), ["a", "b"]).iloc[0]
    assert row.iloc[3:].tolist() == pytest.approx([0.6, 10.6, 8.6, 5.6, 0.5, 0.3])


@pytest.mark.parametrize("teacher", [0.61, 0.6, 0.2])
def test_a_teacher_within_noise_of_random_gives_no_shares(teacher):
    row = tables.summary(history(teacher), ["a", "b"]).iloc[0]
    assert row[["retained", "forgetting"]].isna().all() and row["final"] == 5.6


def test_an_unfinished_run_has_no_final_score():
    row = tables.summary(history(10.6)[:3], ["a", "b"]).iloc[0]
    assert row["learned"] == 8.6 and row[["final", "retained"]].isna().all()


def test_tables_say_what_was_left_out_and_capped(tmp_path):
    entry = MethodEntry(None, False, {}, [StageEntry(s.kind, s.task, s.key) for s in history(0)])
    folder = Folder(tmp_path, Manifest(tasks=["a", "b"], seeds=[0, 1], methods={"grim": entry}))
    for s in history(10.6, seed=0) + history(0.61, seed=1):
        folder.store.save(s.key, {s.seed: Result(s.record)})
    notes = "\n".join(overviews.notes(study([folder])))
    assert "a: retained and forgetting leave out 1 of 2 seeds" in notes
    assert "6 of 300 episodes reached eval.max_steps" in notes
    assert (
        overviews.overview(tables.summary(folder.finished(), ["a", "b"]))["retained"][0] == "0.50"
    )
