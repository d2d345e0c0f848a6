"""Exporting and importing labels, and starting a run from them."""

import csv
import json
import shutil
from contextlib import closing

import pytest
from helpers import FEW_LABELS, FINDCAVE, metrics, resume, train
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb.cli import main
from rlfb.data.clips import Choice
from rlfb.data.label_files import export_labels, import_labels
from rlfb.data.labels import Answer, LabelStore

CUE = "env.id=toy_envs:Cue-v0 reward=preference n_envs=4 algo.n_steps=32 total_timesteps=2560"


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    return train(tmp_path_factory.mktemp("taught"), f"{CUE} reward.n_queries=60 reward.fragment_length=3").path


@pytest.fixture
def blank(taught, tmp_path):
    with closing(LabelStore(shutil.copy(taught / "labels.sqlite", tmp_path))) as store:
        store._write("DELETE FROM answers", [()])
        yield store


def labels(*words):
    return main(["labels", *map(str, words)])


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_labels_come_back_as_they_left_and_count_once(taught, blank, tmp_path, name, capsys):
    assert labels("export", taught, tmp_path / name) == 0 and labels("export", taught, tmp_path / name) == 1
    for told in ("60 new, 0 changed, 0 unchanged", "0 new, 0 changed, 60 unchanged"):
        assert labels("import", tmp_path, tmp_path / name) == 0 and told in capsys.readouterr().out
    with closing(LabelStore(taught / "labels.sqlite")) as store:
        assert blank.answers() == store.answers()


TEXT = st.text(st.sampled_from("=+-@'\",; \néя7#<"), max_size=8).map(str.strip)


@given(TEXT, st.sampled_from([".csv", ".jsonl"]))
def test_free_text_survives_and_is_never_a_formula(taught, tmp_path_factory, note, suffix):
    folder = tmp_path_factory.mktemp("text")
    with closing(LabelStore(shutil.copy(taught / "labels.sqlite", folder))) as store:
        store.put([Answer(3, Choice.TIE, "human", participant="=ann", note=note, seconds=1.5)])
        export_labels(store, path := folder / f"labels{suffix}")
        store.withdraw(3, "=ann", "")
        import_labels(store, path, replace=False)
        assert store.answer_of(3, "=ann", "")[1:9] == (Choice.TIE, "human", 0, "=ann", "", 1.5, None, note)
    if suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_a_spreadsheet_saves_it(blank, tmp_path, encoding):
    lines = ["My labels;;;", "", "Choice;Pair;Seconds;Participant", "FIRST;3,0;1,5;José", " Tie ;4;;007", ";5;;", ";;;"]
    (tmp_path / "a.csv").write_text("\r\n".join(lines), encoding)
    assert labels("import", tmp_path, tmp_path / "a.csv") == 0
    assert [(a.query, a.choice, a.seconds, a.participant) for a in blank.answers()] == [
        (3, "first", 1.5, "José"),
        (4, "tie", None, "7"),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("60,first,,,", "pairs 0 to 59"),
        ("x,first,,,", "whole number"),
        ("2,left,,,", "first, second, tie or skip"),
        ("2,first,-1,,", "seconds"),
        ("2,first,,VR,", "no such condition"),
        ("2,first,,,s123", "other clips"),
        ("1,second,,,", "line 2 says first"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(blank, tmp_path, capsys, row, cause):
    (tmp_path / "a.csv").write_text(f"pair,choice,seconds,condition,store_id\n1,first,,,\n{row}\n")
    assert labels("import", tmp_path, tmp_path / "a.csv") == 1
    error = capsys.readouterr().err
    assert "line 3" in error and cause in error and not blank.answers()


def test_a_name_that_begins_like_a_comment_is_a_row(blank, tmp_path):
    (tmp_path / "a.csv").write_text("participant,pair,choice\n# checked, twice\n#3,0,first\n")
    assert labels("import", tmp_path, tmp_path / "a.csv") == 0 and blank.answers()[0].participant == "#3"


def test_an_import_changes_an_answer_only_when_told_to(blank, tmp_path, capsys):
    blank.answer([(0, Choice.FIRST)], "oracle", True)
    (tmp_path / "a.jsonl").write_text('{"pair": 1, "choice": "tie"}\n\n{"pair": 0, "choice": "second"}\n')
    assert labels("import", tmp_path, tmp_path / "a.jsonl") == 1 and "line 3" in capsys.readouterr().err
    assert blank.choices() == {0: "first"}
    assert labels("import", tmp_path, tmp_path / "a.jsonl", "--replace") == 0
    assert blank.choices() == {0: "second", 1: "tie"}


def test_a_run_learns_from_an_exported_file_alone_and_resumes_without_it(taught, tmp_path):
    labels("export", taught, tmp_path / "good.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "good.jsonl").read_text().splitlines()]
    flipped = [row | {"choice": {"first": "second", "second": "first"}.get(row["choice"], "tie")} for row in rows]
    (tmp_path / "bad.jsonl").write_text("\n".join(map(json.dumps, flipped)))
    seeded = f"{CUE} reward.n_queries=0 reward.first_round_step=1"
    good, bad = (train(tmp_path / name, f"{seeded} reward.labels={tmp_path}/{name}.jsonl") for name in ("good", "bad"))
    assert (good.final["true_return"], bad.final["true_return"]) == (10, 0)
    assert (good.labels["seeded"], good.labels["asked"], good.teacher) == (60, 0, "oracle (simulated)")
    (tmp_path / "good.jsonl").unlink()
    assert resume(good.path, "total_timesteps=2688").status == "completed"


def test_seeds_join_new_labels_of_another_length_and_must_fit_the_env(taught, tmp_path):
    result = train(tmp_path / "a", f"{CUE} {FEW_LABELS} reward.labels={taught}")
    assert (result.labels["seeded"], result.labels["answered"]) == (60, 12)
    assert min(metrics(result.path, "reward/train_accuracy").values()) > 0.8
    with pytest.raises(rlfb.RlfbError, match="but this env has"):
        train(tmp_path / "b", f"{CUE} env.id=CartPole-v1 reward.labels={taught}")


def test_seeds_get_this_runs_features(tmp_path):
    short = f"{FINDCAVE} reward=preference {FEW_LABELS} total_timesteps=64 eval.n_envs=4"
    first = train(tmp_path / "a", f"{short} reward.net=standard algo.weights=null")
    assert train(tmp_path / "b", f"{short} reward.labels={first.path}").labels["seeded"] == 12
