"""A kill leaves a folder as it is at that moment, so these tests resume from copies made between a run's writes."""

import shutil
import sys
from pathlib import Path

import pytest

from rlfb.training.launch import resolve

sys.path.append(str(Path(__file__).parents[1] / "experiments" / "benchmarks"))
import kills
import tiny_runs


def test_every_reward_is_killed_under_both_kinds_of_algorithm():
    families = {(case.reward, case.algo in ("sac", "td3", "dqn")) for case in kills.cases()}
    assert families == {(reward, replays) for reward in tiny_runs.REWARDS for replays in (False, True)}


@pytest.fixture(scope="module")
def moments(tmp_path_factory):
    """By file name, the folder just before the first and the last time that it is replaced."""
    root, found, replace = tmp_path_factory.mktemp("kills"), {}, Path.replace
    checked = resolve([*kills.Case("navigation", "td3", "preference").overrides(root), "video.n_episodes=0"])

    def copy_then_replace(source, target):
        name = Path(target).name
        key = "last" if ("first", name) in found else "first", name
        found[key] = root / " ".join(key)
        shutil.rmtree(found[key], ignore_errors=True)
        shutil.copytree(root / "whole", found[key])
        return replace(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_replace)
        kills.start(checked, root / "whole")
    return found, checked, root / "whole"


@pytest.mark.parametrize(
    "moment",
    [
        ("first", "config.yaml"),
        ("first", "run.json"),
        ("first", "latest.safetensors"),
        ("last", "reward_model.safetensors"),
        ("last", "latest.safetensors"),
        ("last", "result.json"),
    ],
    ids=" ".join,
)
def test_a_run_killed_between_two_writes_ends_as_an_unbroken_one(moments, moment):
    copies, checked, whole = moments
    assert kills.differences(kills.recover(copies[moment], checked, lambda job: job()), whole, is_exact=True) == []
