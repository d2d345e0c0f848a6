"""A file that is cut, altered or far larger than it looks is refused by name. Demonstrations have their own tests."""

import json
import os
import pickle
import re
import shutil
import zipfile
from contextlib import closing

import numpy as np
import pytest
import torch
from game import line
from gymnasium import spaces
from stored_files import SAMPLES, edit_metadata, read_whole_store, sql
from test_vpt import SMALL
from toy_study import DATASET, write_study

import rlfb
from rlfb.config.resolve import read_choice_file
from rlfb.data import labels, tables, weights
from rlfb.data.demonstrations import read_demonstrations
from rlfb.data.folder import RunFolder
from rlfb.data.label_files import import_labels
from rlfb.data.labels import LabelStore
from rlfb.data.search import read_search
from rlfb.data.study import read_study
from rlfb.envs.minecraft.game.controls import read_controls
from rlfb.envs.tiles.files import read_array, read_descriptions
from rlfb.policies.vpt.files import read_architecture, read_weights, write_vpt
from rlfb.policies.vpt.network import VPT
from rlfb.reports.people import read_verdicts
from rlfb.reports.runs import read_curves
from rlfb.rewards.curiosity.reachability import load_reachability
from rlfb.training.stored import StoredRun

CHECKPOINT, REWARD_MODEL = "v1_pendulum_sac/checkpoints/best.safetensors", "v1_pendulum_sac/reward_model.safetensors"
STORE, HYPERPARAMS = "v1_pendulum_sac/labels.sqlite", "v1_search/hyperparams/best.yaml"
TRAJECTORY = f"study/{DATASET}/Trial_0/Query_A_state_action_reward.pkl"


def imported(path):
    with closing(LabelStore(path.with_name("labels.sqlite"))) as store:
        import_labels(store, path, replace=True)
        return store.answers()


def study_around(path):
    return read_study(next(p for p in path.parents if p.name == "study") / "user_feedback_data", [], 1)


READERS = {
    "v1_pendulum_sac/config.yaml": lambda path: StoredRun(path.parent, "best"),
    "v1_pendulum_sac/run.json": lambda path: RunFolder(path.parent).about(),
    "v1_pendulum_sac/result.json": lambda path: RunFolder(path.parent).read_result(),
    "v1_pendulum_sac/metrics.csv": read_curves,
    CHECKPOINT: rlfb.load_policy,
    REWARD_MODEL: rlfb.load_reward_model,
    STORE: read_whole_store,
    "v1_ranking/labels.sqlite": read_verdicts,
    "v1_reachability.safetensors": load_reachability,
    "v1_cue_human/exported.csv": imported,
    "v1_cue_human/exported.jsonl": imported,
    HYPERPARAMS: lambda path: read_choice_file("hyperparams", str(path)),
    "v1_search/search.json": lambda path: read_search(path.parent),
    "VR-rewardmodel": rlfb.load_reward_model,
    "vpt.model": read_architecture,
    "vpt.weights": lambda path: read_weights(path, SMALL),
    "boards.npy": lambda path: read_array(path, (None, 4, 4)),
    "programs.npz": lambda path: read_array(path, (None, 4), "library"),
    "descriptions.json": lambda path: read_descriptions(path, 2),
    TRAJECTORY: study_around,
    "study/user_feedback_data/user_study_results_id_1_block_VR.csv": study_around,
}
UNLIMITED = (".safetensors", ".sqlite", ".weights")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = shutil.copytree(SAMPLES, tmp_path_factory.mktemp("files") / "all")
    torch.manual_seed(0)
    write_study(folder / "study", 1, (1,))
    write_vpt(folder / "vpt", SMALL, VPT(SMALL).state_dict())
    layers = torch.nn.ModuleDict({"0": torch.nn.Linear(68, 4), "3": torch.nn.Linear(4, 1)})
    torch.save(layers.state_dict(prefix="linear_relu_stack."), folder / "VR-rewardmodel")
    np.save(folder / "boards.npy", np.ones((2, 4, 4), int))
    np.savez_compressed(folder / "programs.npz", library=np.eye(4))
    (folder / "descriptions.json").write_text(json.dumps([["a row"], ["a ring"]]))
    return folder


@pytest.fixture
def files(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "all")


def assert_refused(files, name, message):
    with pytest.raises(rlfb.RlfbError, match=message) as error:
        READERS[name](files / name)
    assert (files / name).name in str(error.value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
def test_a_cut_or_altered_file_is_read_or_refused_by_name(files, name):
    path, rng, n_refused = files / name, np.random.default_rng(0), 0
    whole = path.read_bytes()
    READERS[name](path)
    damaged = [b"", rng.bytes(99), *(whole[:size] for size in rng.integers(len(whole), size=4))]
    # Half of them near the start, where the binary formats describe themselves.
    for place in rng.integers([len(whole), min(len(whole), 2000)], size=(8, 2)).ravel():
        damaged.append(whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :])
    for content in damaged:
        path.write_bytes(content)
        try:
            READERS[name](path)
        except rlfb.RlfbError as error:
            n_refused += 1
            assert path.name in str(error) or f"{path.parent} " in str(error)
    assert n_refused


@pytest.mark.parametrize("name", [name for name in READERS if not name.endswith(UNLIMITED)])
def test_a_huge_file_is_refused_unread(files, name):
    os.truncate(files / name, 2**26 + 1)
    assert_refused(files, name, r"over the limit of \d+ MiB")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", READERS)
def test_a_pipe_is_not_waited_for(files, name):
    (files / name).unlink()
    os.mkfifo(files / name)
    with pytest.raises(rlfb.RlfbError):
        READERS[name](files / name)


@pytest.mark.parametrize("name", [name for name in READERS if name.endswith((".json", ".jsonl", ".yaml"))])
def test_deep_nesting_is_refused(files, name):
    (files / name).write_text("[" * 100_000)
    assert_refused(files, name, "nest")


@pytest.mark.parametrize(
    ("name", "pattern", "claim", "message"),
    [
        (CHECKPOINT, r'"net_arch", \[', r"\g<0>1000000, 1000000, ", "far larger network"),
        (CHECKPOINT, r'"net_arch", \[', r"\g<0>" + "1, " * 10_000, "far larger network"),
        (CHECKPOINT, r'"shape", \[', r"\g<0>1000000, 1000000, ", "space of over"),
        (CHECKPOINT, r'"tensor": "\d+"', '"tensor": "0"', "one array twice"),
        (CHECKPOINT, r'"deterministic"', '"other"', "it has no 'deterministic'"),
        (CHECKPOINT, r'"name", "sac"', r'"name", "os:getcwd"', "No policy is registered"),
        (REWARD_MODEL, r'"ensemble_size", \d+', '"ensemble_size", 1000000000000', "far larger network"),
        (REWARD_MODEL, r'"hidden_sizes", \[', r"\g<0>" + "[" * 100_000, "nested"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_model_file_cannot_claim_more_than_it_holds(files, monkeypatch, name, pattern, claim, message):
    monkeypatch.setattr(weights, "SPARE_NUMBERS", 0)
    READERS[name](files / name)
    edit_metadata(files / name, "tree", lambda tree: re.sub(pattern, claim, tree))
    with pytest.raises(rlfb.RlfbError, match=message):
        READERS[name](files / name)


@pytest.mark.parametrize("name", ["vpt.weights", "VR-rewardmodel"])
def test_a_torch_file_cannot_claim_more_than_it_holds(files, name):
    torch.save({"linear_relu_stack.0.bias": torch.zeros(1).half().expand(10**12)}, files / name)
    assert_refused(files, name, "claim more numbers")
    with zipfile.ZipFile(files / name, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data/9", bytes(2**21))
    assert_refused(files, name, "unpacks to over")


def test_aliases_in_a_users_yaml_are_read_up_to_a_limit(files):
    (files / HYPERPARAMS).write_text("a: &sizes [8, 8]\nb: *sizes")
    assert READERS[HYPERPARAMS](files / HYPERPARAMS).b == [8, 8]
    doubling = "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(13))
    for text in (f"a0: &a0 1\n{doubling}", "a: &a [*a]"):
        (files / HYPERPARAMS).write_text(text)
        assert_refused(files, HYPERPARAMS, "aliases repeat")


def test_a_small_pickle_cannot_stand_for_a_huge_one(files):
    (files / "vpt.model").write_bytes(b"\x80\x02]r\x00\x00\x00\x01.")  # a list, as object number 2**24
    assert_refused(files, "vpt.model", "more objects than it holds")
    shared, endless = [0.0], []
    endless.append(endless)
    for _ in range(25):
        shared = [shared, shared]
    for obs in (shared, endless):
        (files / "expert_data.pkl").write_bytes(pickle.dumps([{"obs": obs}]))
        with pytest.raises(rlfb.RlfbError, match=r"expert_data\.pkl.*nested lists"):
            read_demonstrations(files / "expert_data.pkl", spaces.Box(0, 1), None)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("ALTER TABLE answers RENAME TO old; CREATE VIEW answers AS SELECT * FROM old", "not a label store"),
        ("CREATE TRIGGER own AFTER INSERT ON answers BEGIN DELETE FROM clips; END", "trigger"),
        ("UPDATE answers SET seconds = 'slow'", "valid number"),
        ("UPDATE about SET value = '{'", "Expecting"),
        ("UPDATE about SET value = replace(value, '[3]', '[1000000, 1000000]')", "space of over"),
        ("UPDATE clips SET arrays = substr(arrays, 1, length(arrays) - 2)", "cut short"),
        ("DELETE FROM clips WHERE side = 1", "missing"),
    ],
)
def test_a_label_store_that_was_edited_wrongly_is_refused(files, script, message):
    sql(files / STORE, script)
    assert_refused(files, STORE, message)


def test_a_label_store_may_have_a_view_that_someone_added(files):
    sql(files / STORE, "CREATE VIEW ties AS SELECT * FROM answers WHERE choice = 'tie'")
    assert read_whole_store(files / STORE)[0]["answered"]


def test_limits_on_what_a_file_unpacks_to(files, monkeypatch):
    monkeypatch.setattr(labels, "MAX_CLIP_BYTES", 99)
    assert_refused(files, STORE, "over the limit")
    monkeypatch.setattr(tables, "MAX_LINES", 2)
    assert_refused(files, "v1_cue_human/exported.csv", "limit of 2 lines")
    sql(files / "v1_ranking/labels.sqlite", f"UPDATE about SET value = '{[0] * 201}' WHERE key = 'agents'")
    assert_refused(files, "v1_ranking/labels.sqlite", "201 agents")


def test_an_open_quote_does_not_swallow_the_rows_below(files):
    (files / "v1_cue_human/exported.csv").write_text('pair,choice,note\n0,first,"close\n1,second,\n')
    assert_refused(files, "v1_cue_human/exported.csv", "never closed, after line 1")


@pytest.mark.parametrize("comment", ["# checked", "  // checked"])
def test_a_comment_in_json_lines_is_no_record(files, comment):
    (path := files / "v1_cue_human/a.jsonl").write_text(f'{comment}\n{{"pair": 1, "choice": "tie"}}')
    assert [(answer.query, answer.choice) for answer in imported(path)] == [(1, "tie")]
    path.write_text("\n".join([comment, line(["w"]), comment, line(["s"])]))
    controls = read_controls(path)
    assert (controls.frames.tolist(), controls.n_bad_lines) == ([0, 1], 0)
