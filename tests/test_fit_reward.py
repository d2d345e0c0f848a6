import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import NAVIGATION, train
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from toy_study import DATASET, write_study

import rlfb
from rlfb.cli import main
from rlfb.data.label_sets import agreement, tally
from rlfb.data.pickles import load_plain
from rlfb.data.study import read_study
from rlfb.data.tables import read_table, write_table

SAMPLES = Path(__file__).with_name("samples")
RESULTS = "user_study_results_id_1_block_VR.csv"


def fit(out, *arguments):
    assert main(["fit-reward", *map(str, arguments), "--out", str(out)]) == 0
    found = json.loads((out / "fit.json").read_text())
    return found["models"], {(a["between"], a["and"]): a for a in found["agreement"]}


@pytest.mark.parametrize("inside", [False, True])
def test_the_studys_labels_become_a_model_for_each_condition(tmp_path, inside):
    write_study(tmp_path / "study", inside=inside)
    models, agreements = fit(tmp_path / "models", tmp_path / "study")
    for model in models.values():
        assert (model["labels"], model["held_out"], list(model["by_participant"])) == (
            72,
            "participants",
            ["1", "2", "3"],
        )
        assert model["heldout_accuracy"] > 0.95
    opposed = agreements["2D_TD labels", "VR labels"]
    assert (opposed["agreement"], opposed["same_participant"], opposed["pairs"]) == (0, 0, 24)
    assert (
        agreements["2D_TD model", "VR model"]["agreement"]
        < 0.05
        < 0.95
        < agreements["VR labels", "VR model"]["agreement"]
    )
    result = train(tmp_path / "run", f"{NAVIGATION} condition=VR reward.model_dir={tmp_path / 'models'}")
    assert (result.status, result.condition) == ("completed", "VR")


def test_a_held_out_participant_is_not_trained_on(tmp_path):
    write_study(tmp_path / "study", participants=(1, 27))
    assert fit(tmp_path / "out", tmp_path / "study", "study.left_out=[]")[0]["VR"]["heldout_accuracy"] < 0.05


def test_the_published_recipe_fits_the_authors_network(tmp_path):
    write_study(tmp_path / "study", n_trials=8, participants=(1,))
    _, agreements = fit(
        tmp_path / "out", tmp_path / "study" / DATASET, "hyperparams=original", "reward.epochs=20", "folds=0"
    )
    model = rlfb.load_reward_model(tmp_path / "out" / "VR.safetensors").model
    assert (
        sum(p.numel() for p in model.parameters()) == 149_505 and agreements["VR labels", "VR model"]["agreement"] == 1
    )


@pytest.mark.parametrize("sample", ["v1_pendulum_sac", "v1_findcave_ppo"])
def test_a_label_store_is_fitted_and_compared_with_a_copy(tmp_path, capsys, sample):
    other = shutil.copytree(SAMPLES / sample, tmp_path / "other")
    models, agreements = fit(tmp_path / "out", SAMPLES / sample, "reward.epochs=3", "--compare", other)
    assert (models["reward_model"]["held_out"], models["reward_model"]["teacher"]) == ("pairs", "oracle (simulated)")
    assert agreements["labels", f"labels in {other}"]["agreement"] in (1, None) and len(agreements) == 6
    assert rlfb.load_reward_model(tmp_path / "out").model.spec["net"] == rlfb.load_reward_model(other).model.spec["net"]
    assert main(["fit-reward", str(other), "--out", str(other)]) == 1
    assert "exists already" in capsys.readouterr().err


def test_agreement_worked_out_by_hand():
    one = tally([("a", 1), ("a", 1), ("a", 0), ("a", 1), ("b", 0), ("c", 0.5), ("d", 1)])
    assert agreement(one, tally([("a", 1), ("b", 1), ("b", 0), ("c", 1)])) == ((0.75 + 0.5) / 2, 2)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: ("Résumé, block 1\n\n" + text.replace("\n", "\n,,,\n").replace("data\\", "données\\")).encode(
            "cp1252"
        ),
        lambda text: (
            text.replace("TrialNumber,Preference", "trial number, PREFERENCE ").replace(",A,", ".0, a ,").encode()
        ),
    ],
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(tmp_path, resave):
    feedback = write_study(tmp_path, 6, (1,))
    clean = [label[1:] for label in read_study(feedback, [], 1)["VR"].labels]
    (feedback / RESULTS).write_bytes(resave((feedback / RESULTS).read_text()))
    assert [label[1:] for label in read_study(feedback, [], 1)["VR"].labels] == clean


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"6,C,0,{DATASET}/Trial_0", "line 9: Preference is 'C'"),
        (f"x,A,0,{DATASET}/Trial_0", "line 9: TrialNumber is 'x'"),
        (f"6,A,0,{DATASET}/Trial_99", "line 9: there is no folder"),
        ("6,A,0,../..", "line 9: data_path"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, row, message):
    feedback = write_study(tmp_path, 6, (1,))
    (feedback / RESULTS).write_text((feedback / RESULTS).read_text() + row)
    with pytest.raises(rlfb.RlfbError, match=message):
        read_study(feedback, [], 1)


def test_a_pickle_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    feedback = write_study(tmp_path, 2, (1,))
    (tmp_path / DATASET / "Trial_1" / "Query_B_state_action_reward.pkl").write_bytes(pickle.dumps({"infos": Payload()}))
    with pytest.raises(rlfb.RlfbError, match=r"Trial_1/Query_B.*mkdir"):
        read_study(feedback, [], 1)
    assert not (tmp_path / "ran").exists()


@given(hnp.arrays(hnp.floating_dtypes() | hnp.integer_dtypes(), hnp.array_shapes()), st.integers(2, 5))
def test_pickled_arrays_read_as_numpy_would(tmp_path_factory, array, protocol):
    (path := tmp_path_factory.mktemp("pickle") / "file").write_bytes(
        pickle.dumps([array, array.T, array.flat[0]], protocol)
    )
    for read, written in zip(load_plain(path), [array, array.T, array.flat[0]], strict=True):
        np.testing.assert_array_equal(np.asarray(read), written)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "t.csv", ["a", "b"], [["=1+1", -1.5], ["@x", 'say "hi", ok']])
    assert [row.cells for row in read_table(tmp_path / "t.csv", ["a", "b"])] == [
        {"a": "'=1+1", "b": "-1.5"},
        {"a": "'@x", "b": 'say "hi", ok'},
    ]


@pytest.mark.parametrize(
    ("argument", "message"),
    [("epochs=3", "Did you mean reward.epochs"), ("reward.net=features", "VPT run"), ("folds=1", "folds=1")],
)
def test_bad_settings_are_refused(tmp_path, capsys, argument, message):
    assert main(["fit-reward", str(SAMPLES / "v1_pendulum_sac"), argument, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
