"""What a mix and the balanced reward do beyond their sums."""

import bare
import numpy as np
import pytest

import rlfb
from rlfb import registry
from rlfb.data.folder import RunFolder
from rlfb.rewards.preference.offline import Fitter
from rlfb.training.launch import resolve

CLOCK = "env.id=toy_envs:Clock-v0 reward=mix"


@pytest.fixture
def closed(monkeypatch):
    """Adds the rewards `one` and `two`, which can fail, and lists those that have been closed."""
    names = []

    class Part(rlfb.Reward):
        learned = True

        def __init__(self, context, fails_to: str = "", judges_endings: bool = False):
            self.name, self.fails_to, self.judges_endings = context.part, fails_to, judges_endings
            if fails_to == "start":
                raise rlfb.RlfbError("it cannot start")

        def score(self, batch):
            return np.zeros(len(batch))

        def close(self):
            names.append(self.name)
            if self.fails_to == "close":
                raise rlfb.RlfbError("it cannot close")

    for name in ("one", "two"):
        monkeypatch.setitem(registry.COMPONENTS["reward"], name, registry.Component("reward", name, Part, ""))
    return names


@pytest.mark.parametrize(("part", "verb", "expected"), [("two", "start", ["one"]), ("one", "close", ["one", "two"])])
def test_a_part_that_fails_leaves_no_other_open(tmp_path, closed, part, verb, expected):
    overrides = f"{CLOCK} reward.weights={{one:1,two:1}} reward.{part}.fails_to={verb}"
    with pytest.raises(rlfb.RlfbError, match=f"cannot {verb}"), bare.assembled(tmp_path, overrides):
        pass
    assert sorted(closed) == expected


@pytest.mark.parametrize(("other", "judges"), [("env", True), ("two", False)])
def test_it_judges_endings_if_each_of_its_learned_parts_does(tmp_path, closed, other, judges):
    with bare.assembled(tmp_path, f"{CLOCK} reward.weights={{one:1,{other}:1}} reward.one.judges_endings=true") as algo:
        assert algo.feed.reward.judges_endings == judges


def test_a_simulated_teachers_fit_that_is_cut_short_leaves_the_folder_free(tmp_path, monkeypatch):
    def press_ctrl_c(fitter):
        RunFolder(tmp_path).check_unused()  # as a kill would leave it
        raise KeyboardInterrupt

    overrides = "env=navigation reward=balanced reward.model=roomy reward.simulated_queries=10"
    monkeypatch.setattr("rlfb.rewards.preference.tastes.N_ENVS", 2)
    with monkeypatch.context() as patch:
        patch.setattr(Fitter, "fit", press_ctrl_c)
        with pytest.raises(KeyboardInterrupt), bare.assembled(tmp_path, overrides):
            pass
    with bare.assembled(tmp_path, overrides) as algo:
        assert algo.feed.reward.labels()["answered"] == 10
    assert {path.name for path in tmp_path.iterdir()} == {"labels.sqlite", "reward_model.safetensors"}


def test_two_parts_cannot_share_the_runs_labels_and_model():
    job = ["env=navigation", "reward=mix", "reward.weights={preference:1,balanced:1}"]
    with pytest.raises(rlfb.ConfigError, match="would both keep their labels"):
        resolve([*job, "reward.balanced.model=roomy"])
    assert resolve([*job, "reward.balanced.model=BL"]).config.reward["name"] == "mix"
