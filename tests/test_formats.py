"""What a released rlfb stored must open in every later one. Never regenerate a sample: add one per new version."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import DIAL, QUICK, resume
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb.cli import main
from rlfb.data.demonstrations import read_demonstrations
from rlfb.data.files import load_tree, save_tree
from rlfb.data.labels import LabelStore
from rlfb.data.search import read_search
from rlfb.sweeps.job import job_digest
from rlfb.training.checkpoints import load_checkpoint
from rlfb.training.launch import resolve

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture(params=["v1_pendulum_sac", "v1_findcave_ppo"])
def sample(request, tmp_path):
    return shutil.copytree(SAMPLES / request.param, tmp_path / "run")


def test_a_stored_run_opens_whole(sample, capsys):
    expected, store = json.loads((sample / "expected.json").read_text()), LabelStore(sample / "labels.sqlite")
    result = json.loads((sample / "result.json").read_text())
    assert store.counts() == result["labels"]
    steps = store.query(0).first.steps
    np.testing.assert_allclose(rlfb.load_reward_model(sample)(steps.obs, steps.action), expected["rewards"], atol=1e-2)
    np.testing.assert_allclose(
        rlfb.load_policy(sample).predict(steps.obs, deterministic=True)[0], expected["actions"], atol=1e-4
    )
    assert main(["eval", str(sample)]) == 0
    assert json.loads(capsys.readouterr().out)["true_return"] == pytest.approx(result["final"]["true_return"], abs=0.01)
    resumed = resume(sample, f"total_timesteps={2 * result['env_steps']} reward.n_queries=6")
    assert (resumed.env_steps, resumed.labels["answered"], resumed.initial) == (
        2 * result["env_steps"],
        6,
        result["initial"],
    )


def test_a_stored_search_is_reported_and_carried_on(tmp_path):
    folder = shutil.copytree(SAMPLES / "v1_search", tmp_path / "search")
    assert main(["report", str(folder)]) == 0
    before = read_search(folder)[0].trials
    sweeper = "hydra.sweeper.study_name=sample hydra.sweeper.n_trials=3 hydra.sweeper.confirm_trials=0"
    assert main(f"train -m {QUICK} {DIAL} env.kwargs.x=interval(0,1) {sweeper} hydra.sweep.dir={folder}".split()) == 0
    *kept, added = read_search(folder)[0].trials
    assert (kept, added.number, len(before)) == (before, 2, 2)


def test_a_stored_run_that_waited_for_a_person_takes_their_exported_labels(tmp_path):
    folder = shutil.copytree(SAMPLES / "v1_cue_human", tmp_path / "run")
    assert main(["labels", "import", str(folder), str(folder / "exported.csv")]) == 0
    result = resume(folder, "trust=true")
    assert (result.status, result.labels) == ("completed", {"asked": 2, "answered": 2, "tied": 1, "skipped": 0})
    assert LabelStore(folder / "labels.sqlite").film(0, 0, "default")[4:8] == b"ftyp"


def test_a_stored_ranking_is_reported(tmp_path, capsys):
    assert main(["report", str(SAMPLES / "v1_ranking"), "--out", str(tmp_path)]) == 0
    assert re.search(r"\na +95.4 .* 1 +1 +0.207 +1", capsys.readouterr().out)


def test_one_kind_of_file_is_not_taken_for_another(sample):
    with pytest.raises(rlfb.RlfbError, match="not an rlfb checkpoint"):
        rlfb.load_policy(sample / "reward_model.safetensors")


LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.just(np.arange(6).reshape(2, 3).T)
)
KEYS = st.sampled_from(["array", "tensor", "dict", 0, 1])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8))
def test_any_tree_survives_a_file(tmp_path_factory, tree):
    path = tmp_path_factory.mktemp("tree") / "file"
    save_tree(path, "test", 1, {"tree": tree, "scalar": torch.tensor(2.0)})
    loaded = load_tree(path, "test", 1)
    np.testing.assert_equal(loaded["tree"], tree)
    assert torch.equal(loaded["scalar"], torch.tensor(2.0))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("env=minerl_findcave reward=preference hyperparams=original", "34363ec6"),
        ("experiment=navigation", "2217aef3"),
        ("env.id=toy_envs:Cue-v0 env.kwargs.obs=image reward=mix reward.weights={env:1,preference:1}", "36ea652c"),
        ("env.id=CartPole-v1 algo=dqn", "22e0bcbe"),
        ("experiment=findcave_start_policy", "b5430f0e"),
    ],
)
def test_a_new_setting_does_not_make_a_stored_job_another_one(overrides, expected):
    """If this fails after a setting was added, list that in rlfb/data/later.py."""
    assert job_digest(resolve(overrides.split()).config).startswith(expected)


@pytest.mark.parametrize(
    ("overrides", "steps", "expected"),
    [("env=minerl_findcave", [0, 1], "60e0caac"), ("env.id=CartPole-v1", [0, 2, 3], "72365522")],
)
def test_the_changelogs_values_give_the_preference_jobs_of_release_0_2(overrides, steps, expected):
    earlier = re.findall(r"\| `(reward\..*?)` \|", (SAMPLES.parents[1] / "CHANGELOG.md").read_text())
    config = resolve([overrides, "reward=preference", *" ".join(earlier[step] for step in steps).split()]).config
    assert job_digest(config).startswith(expected)


@pytest.mark.parametrize("name", ["v1_demonstrations.npz", "v1_demonstrations"])
def test_stored_demonstrations_are_read(name):
    task = resolve(["env.id=Pendulum-v1"]).task
    found = read_demonstrations(SAMPLES / name, task.observation_space, task.action_space)
    assert (len(found), found.digest[:8]) == (200, "1a7a6046")


@pytest.mark.parametrize("name", ["v2_dqn", "v3_dqn"])
def test_a_stored_dqn_run_keeps_its_optimiser(tmp_path, name):
    run = shutil.copytree(SAMPLES / name, tmp_path / "run")
    before = load_checkpoint(run / "checkpoints" / "latest.safetensors")["algo"]
    resume(run, "total_timesteps=168")
    after = load_checkpoint(run / "checkpoints" / "latest.safetensors")["algo"]
    assert after["optimizers"]["policy"]["n_steps"] == after["n_updates"] == before["n_updates"] + 1 > 10
    (old,) = before["optimizers"].values()
    squares = old.get("square", None)
    if squares is None:
        squares = torch.cat([part["exp_avg_sq"].ravel() for part in old["state"].values()])
    assert squares.any() and (after["optimizers"]["policy"]["square"] >= 0.998 * squares).all()


def test_the_changelogs_values_give_ppos_preference_job_of_release_0_3():
    earlier = re.search(
        r"```\n  (reward\.n_rounds=20.*?)```", (SAMPLES.parents[1] / "CHANGELOG.md").read_text(), re.DOTALL
    )
    config = resolve(["env.id=Pendulum-v1", "algo=ppo", "reward=preference", *earlier[1].split()]).config
    assert job_digest(config).startswith("42f0184a")
