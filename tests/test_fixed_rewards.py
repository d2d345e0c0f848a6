import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import NAVIGATION, SMALL_OFF_POLICY, assembled, resume, same_weights, train, weights
from torch import nn

import rlfb
from rlfb.cli import main
from rlfb.data.history import SCORE
from rlfb.training.launch import resolve

PENDULUM_RUN = Path(__file__).with_name("samples") / "v1_pendulum_sac"


def study_net(seed=0):
    torch.manual_seed(seed)
    layers = [nn.Linear(68, 16), nn.LeakyReLU(), nn.Dropout(0.2), nn.Linear(16, 8), nn.LeakyReLU(), nn.Dropout(0.5)]
    return nn.ModuleDict({"linear_relu_stack": nn.Sequential(*layers, nn.Linear(8, 1), nn.Tanh())}).eval()


@pytest.fixture
def model_dir(tmp_path):
    (folder := tmp_path / "models").mkdir()
    torch.save(study_net().state_dict(), folder / "VR-rewardmodel")
    return folder


def as_inputs(rows):
    return {"scan": rows[:, 6:66], "task_obs": rows[:, :6]}, rows[:, 66:]


@pytest.mark.parametrize("name", ["VR", "2D_TD", "2D_FPV"])
def test_the_authors_models_give_the_golden_outputs(navigation_data, name):
    golden, model = (
        np.load(navigation_data / "golden_reward.npz"),
        rlfb.load_reward_model(navigation_data / f"{name}-rewardmodel"),
    )
    np.testing.assert_allclose(model(*as_inputs(golden["inputs"])), golden[f"reward_{name}"], atol=1e-3)
    np.testing.assert_allclose(
        model(*as_inputs(golden[f"edge_inputs_{name}"])), golden[f"edge_reward_{name}"], atol=2e-3
    )
    model.model.spec["squash"] = False
    np.testing.assert_allclose(model(*as_inputs(golden["inputs"])), golden[f"logit_{name}"], atol=1e-2)


@pytest.mark.parametrize(
    ("overrides", "of_model", "of_task", "offset"),
    [
        ("condition=VR", 0.2, 0.8, 0),
        ("condition=VR reward.balance=0.5 reward.scale=3 reward.offset=-1 reward.scale_old=2", 1.5, 1, -0.5),
        ("condition=VR reward.scale=0 reward.offset=5 reward.scale_old=2", 0, 2, 0),
        ("condition=BL reward.offset=5", 0, 1, 0),
    ],
)
def test_the_mix_is_the_papers_on_the_state_before_and_without_dropout(
    tmp_path, model_dir, overrides, of_model, of_task, offset
):
    with assembled(tmp_path, f"{NAVIGATION} reward.model_dir={model_dir} {overrides}") as algo:
        algo.run(200, lambda: None)
        steps = algo.feed.history.at(*algo.feed.history.index(0))
        rows = torch.from_numpy(np.hstack([steps.obs["task_obs"], steps.obs["scan"], steps.action]))
        model = study_net()["linear_relu_stack"](rows).detach().numpy()[:, 0]
        np.testing.assert_allclose(
            steps.columns[SCORE], of_model * model + of_task * steps.env_reward + offset, atol=1e-5
        )


def test_a_balance_of_zero_is_the_baseline(tmp_path, model_dir):
    train(tmp_path / "a", f"{NAVIGATION} condition=VR reward.model_dir={model_dir} reward.balance=0")
    train(tmp_path / "b", f"{NAVIGATION} reward=env")
    assert same_weights(weights(tmp_path / "a"), weights(tmp_path / "b"))


def test_the_model_stays_out_of_the_run_folder_and_must_be_the_same_on_resume(tmp_path, model_dir, capsys):
    result = train(run := tmp_path / "run", f"{NAVIGATION} condition=VR reward.model_dir={model_dir}")
    assert (result.condition, result.simulated, len(result.reward_model)) == ("VR", False, 64)
    assert not list(run.glob("*.safetensors"))
    moved = model_dir.rename(tmp_path / "moved")
    assert main(["eval", str(run)]) == 0
    assert resume(run, f"total_timesteps=240 reward.model_dir={moved}").env_steps == 240
    torch.save(study_net(seed=1).state_dict(), moved / "VR-rewardmodel")
    with pytest.raises(rlfb.RlfbError, match="not the reward model that this run began with"):
        resume(run, "total_timesteps=280")


def test_without_models_a_simulated_teacher_stands_in_and_the_run_says_so(tmp_path, capsys):
    result = train(tmp_path, f"{NAVIGATION} condition=VR reward.simulated_queries=600")
    assert (result.condition, result.teacher, result.labels["answered"]) == ("VR (simulated)", "roomy (simulated)", 600)
    assert "condition=VR (simulated)" in capsys.readouterr().out
    assert resume(tmp_path, "total_timesteps=240").reward_model == result.reward_model
    task_obs = np.array([[3, 0, 0.5, 1.5, 0.4, 0], [3, 0, 2.5, 1.5, 0.4, 0]])
    near, far = rlfb.load_reward_model(tmp_path)({"task_obs": task_obs, "scan": np.full((2, 60), 0.4)}, [[0.4, 0]] * 2)
    assert near < far - 0.3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("condition=vr reward.model_dir={models}", "has no vr-rewardmodel.*Did you mean VR"),
        ("condition=BL reward.model_dir={models}/missing", "is not a folder"),
        ("condition=2DTD", "Did you mean 2D_TD"),
        ("condition=VR reward.model_dir={models} env.n_bins=30", r"reads the observations .*\(60,\).*\(30,\)"),
        ("reward=fixed", "reward.path needs a value"),
        (f"reward=fixed reward.path={PENDULUM_RUN}", "reads the observations Box.*this env has Dict"),
    ],
)
def test_a_missing_or_unfitting_model_is_refused_before_training(model_dir, overrides, message):
    with pytest.raises(rlfb.ConfigError, match=message):
        resolve(["experiment=navigation", *overrides.format(models=model_dir).split()])


def test_another_runs_model_is_a_reward_on_its_env(tmp_path):
    job = f"env.id=Pendulum-v1 reward=fixed reward.path={PENDULUM_RUN} {SMALL_OFF_POLICY}"
    with assembled(tmp_path, job) as algo:
        algo.run(80, lambda: None)
        steps = algo.feed.history.at(*algo.feed.history.index(0))
        expected = rlfb.load_reward_model(PENDULUM_RUN)(steps.obs, steps.action)
        np.testing.assert_allclose(steps.columns[SCORE], expected, atol=1e-4)
    with pytest.raises(rlfb.ConfigError, match="reads the actions"):
        resolve([*job.split(), "env.wrappers=[{_target_:RescaleAction,min_action:-1.0,max_action:1.0}]"])


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("damage", ["code", "cut", "nan", "foreign", "missing layer"])
def test_a_bad_model_file_is_refused_by_name(tmp_path, monkeypatch, model_dir, damage):
    monkeypatch.chdir(tmp_path)
    path, state = shutil.copy(model_dir / "VR-rewardmodel", tmp_path / "bad"), study_net().state_dict()
    contents = {
        "code": state | {"linear_relu_stack.0.bias": Payload()},
        "nan": state | {"linear_relu_stack.0.bias": torch.full((16,), torch.nan)},
        "foreign": {"weight": torch.zeros(1)},
        "missing layer": {key: value for key, value in state.items() if key != "linear_relu_stack.3.weight"},
    }
    torch.save(contents[damage], path) if damage in contents else path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(rlfb.RlfbError, match="bad"):
        rlfb.load_reward_model(path)
    assert not (tmp_path / "ran").exists()


def test_the_original_recipe_is_the_published_one():
    config = resolve(["experiment=navigation", "hyperparams=original"]).config
    assert (config.total_timesteps, config.n_envs, config.algo["name"]) == (500_000, 1, "td3")
    published = {"learning_rate": 1e-4, "learning_starts": 25_000, "net_arch": [400, 300], "n_steps": 1, "tau": 0.005}
    assert config.algo | published == config.algo
