"""What only a GPU can show."""

import json

import numpy as np
import pytest
import torch
from helpers import FEW_LABELS, FINDCAVE, NAVIGATION, QUICK, SMALL_OFF_POLICY, command, resume, train, weights

import rlfb
from rlfb.cli import main
from rlfb.data.search import read_search
from rlfb.policies import tracing

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUE = f"env.id=toy_envs:Cue-v0 reward=preference {FEW_LABELS} algo.n_steps=16 total_timesteps=512 device=cuda"


@pytest.mark.parametrize(
    "algo",
    [
        f"env.id=Pendulum-v1 algo=sac {SMALL_OFF_POLICY}",
        f"env.id=Pendulum-v1 algo=td3 {SMALL_OFF_POLICY}",
        f"env.id=CartPole-v1 algo=dqn {SMALL_OFF_POLICY}",
        "env.id=CartPole-v1 algo=ppo algo.n_steps=16",
        "env.id=Pendulum-v1 algo=ppo algo.n_steps=16",
        "env.id=CartPole-v1 algo=recurrent_ppo algo.n_steps=16",
    ],
)
def test_cuda_graphs_learn_what_plain_calls_do(tmp_path, monkeypatch, algo):
    replay, graphs = torch.cuda.CUDAGraph.replay, set()
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (graphs.add(id(graph)), replay(graph)))
    for calls in (2, 10**9):
        monkeypatch.setattr(tracing, "CALLS_BEFORE_RECORDING", calls)
        train(tmp_path / str(calls), f"{algo} algo.lr_schedule=linear n_envs=2 total_timesteps=256 device=cuda")
    torch.testing.assert_close(weights(tmp_path / "2"), weights(tmp_path / str(10**9)))
    assert len(graphs) >= 2 or "recurrent" in algo  # one for acting, and one for learning


def test_labels_fit_offline_and_their_model_trains_an_agent(tmp_path):
    run = train(tmp_path / "run", CUE).path
    assert main(["fit-reward", str(run), "--out", str(tmp_path / "fit"), "device=cuda", "folds=2"]) == 0
    rewards = rlfb.load_reward_model(tmp_path / "fit")(np.float32([[1], [1]]), np.array([1, 0]))
    assert rewards[0] > rewards[1]
    fixed = f"env.id=toy_envs:Cue-v0 reward=fixed reward.path={tmp_path}/fit total_timesteps=512 device=cuda"
    assert train(tmp_path / "fixed", fixed).reward_model


def test_navigation_with_a_simulated_teacher(tmp_path):
    assert train(tmp_path, f"{NAVIGATION} condition=VR reward.simulated_queries=20 device=cuda").env_steps == 200


def test_seed_labels_get_features_from_the_gpu(tmp_path):
    short = f"{FINDCAVE} reward=preference {FEW_LABELS} total_timesteps=96 eval.n_envs=4 device=cuda"
    seeds = train(tmp_path / "a", short).path
    result = train(tmp_path / "b", f"{short} reward.labels={seeds} reward.n_queries=4 reward.fragment_length=2")
    assert (result.labels["seeded"], result.labels["answered"]) == (12, 4)


def test_episodic_curiosity_trains_its_network_and_resumes(tmp_path):
    curious = "reward=episodic_curiosity reward.source=camera reward.warmup_steps=128 reward.buffer_steps=128"
    train(tmp_path, f"env.id=toy_corridor:Hallway-v0 {curious} algo.n_steps=16 total_timesteps=384 device=cuda")
    assert resume(tmp_path, "total_timesteps=512 trust=true").env_steps == 512


def test_forked_trials_use_the_gpu(tmp_path):
    sweeper = f"hydra.sweeper.n_trials=2 hydra.sweeper.confirm_trials=0 hydra.sweep.dir={tmp_path}"
    done = command(f"-m {QUICK} {CUE} algo.gamma=interval(0.9,1) {sweeper}")
    assert done.returncode == 0, done.stderr
    assert "failed" not in [trial.state for trial in read_search(tmp_path)[0].trials]
    assert json.loads((tmp_path / "trials" / "0" / "result.json").read_text())["status"] == "completed"
