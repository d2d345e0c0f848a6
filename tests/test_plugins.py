import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import FEW_LABELS, assembled, metrics, resume, same_weights, train, weights

import rlfb
from rlfb import registry
from rlfb.cli import main
from rlfb.data.history import SCORE

PLUGIN = f"plugins=[{Path(__file__).with_name('toy_plugin.py')}]"
CUE = f"{PLUGIN} env=cue algo.n_steps=32 algo.gamma=0 algo.learning_rate=0.01 total_timesteps=1024"
BOTH_CUES = np.float32([[-1], [1]])


@pytest.mark.parametrize("button", [0, 1])
def test_a_users_env_and_reward_need_no_config_file(tmp_path, button):
    result = train(tmp_path, f"{CUE} env.length=4 reward=press reward.button={button}")
    assert result.final["episode_length"] == 4
    assert rlfb.load_policy(tmp_path).predict(BOTH_CUES)[0].tolist() == [button, button]


def test_a_users_settings_are_checked_from_the_signature(tmp_path):
    with pytest.raises(
        rlfb.ConfigError, match=r"(?s)env.length='long' should be a valid integer.*Did you mean reward.button"
    ):
        train(tmp_path, f"{CUE} env.length=long reward=press reward.buton=1")


def test_a_users_algorithm_inherits_its_parents_defaults_and_adds_a_loss(tmp_path):
    train(tmp_path, f"{CUE} algo=zero_loving_ppo reward=press")
    assert rlfb.load_policy(tmp_path).predict(BOTH_CUES)[0].tolist() == [0, 0]


def test_a_users_teacher_selector_and_loss(tmp_path):
    own = "reward.teacher=likes_ones reward.query=last reward.loss=squared"
    assert train(tmp_path, f"{CUE} reward=preference {FEW_LABELS} {own}").teacher == "likes_ones"
    assert max(metrics(tmp_path, "reward/loss").values()) < 0.4


def test_a_reward_of_the_wrong_shape_is_not_broadcast(tmp_path):
    with pytest.raises(rlfb.RlfbError, match=r"one finite number for each of 256 steps, but gave shape \(256, 1\)"):
        train(tmp_path, f"{CUE} reward=misshapen")


def test_a_mix_is_the_weighted_sum_and_sees_each_step_once_in_order(tmp_path):
    with assembled(
        tmp_path, f"{CUE} reward=mix reward.weights={{env:2,press:-1,count:0.5}} reward.press.button=0"
    ) as algo:
        algo.run(256, lambda: None)
    times, envs = algo.feed.history.index(0)
    steps = algo.feed.history.at(times, envs)
    np.testing.assert_allclose(steps.columns[SCORE], 2 * steps.env_reward - (steps.action == 0) + 0.5 * (times + 1))
    logged = algo.feed.pop_metrics()
    assert logged["rollout/return_of_env"] == logged["rollout/true_return"] != logged["rollout/training_return"]


def test_weight_zero_reproduces_the_plain_run(tmp_path):
    train(tmp_path / "plain", CUE)
    train(tmp_path / "mixed", f"{CUE} reward=mix reward.weights={{env:1,preference:0}}")
    assert same_weights(weights(tmp_path / "plain"), weights(tmp_path / "mixed"))


def test_an_entry_point_is_loaded(tmp_path, monkeypatch):
    (tmp_path / "lab_rewards.py").write_text("import rlfb\n@rlfb.register('reward', 'from_lab')\ndef reward(): ...")
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info" / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (tmp_path / "lab-1.dist-info" / "entry_points.txt").write_text("[rlfb.plugins]\nlab = lab_rewards\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_entry_points", registry._entry_points.__wrapped__)
    registry.load_plugins()
    assert registry.COMPONENTS["reward"].pop("from_lab").factory.__module__ == "lab_rewards"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("plugins: []", "plugins: [{}.py]"),
        ("id: CartPole-v1", "id: {name}:CartPole-v1"),
        ("wrappers: []", "wrappers: [{name}.wrap]"),
    ],
)
def test_a_strangers_run_imports_nothing_until_it_is_trusted(tmp_path, monkeypatch, capsys, old, new):
    name, run = f"stranger_{old[:2]}", tmp_path / "run"
    (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\nwrap = lambda env: env")
    monkeypatch.syspath_prepend(tmp_path)
    train(tmp_path / "theirs", "env.id=CartPole-v1 algo.n_steps=4 total_timesteps=32")
    shutil.move(tmp_path / "theirs", run)
    (run / "config.yaml").write_text(
        (run / "config.yaml").read_text().replace(old, new.format(tmp_path / name, name=name))
    )

    rlfb.load_policy(run)
    assert main(["eval", str(run)]) == 1
    assert "--trust" in capsys.readouterr().err
    with pytest.raises(rlfb.RlfbError, match="trust=true"):
        resume(run, "total_timesteps=64")
    assert not (tmp_path / "ran").exists()
    assert main(["eval", str(run), "--trust"]) == 0
    assert (tmp_path / "ran").exists()
