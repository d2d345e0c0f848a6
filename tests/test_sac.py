import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import torch
from helpers import assembled, resume

from rlfb.training.checkpoints import load_checkpoint

SMALL = "algo=sac algo.net_arch=[16] algo.learning_starts=999 algo.lr_schedule=constant n_envs=4 total_timesteps=400"


@pytest.mark.parametrize(
    "overrides",
    ["env.id=Pendulum-v1 algo.n_steps=3", "env.id=toy_envs:Spaces-v0 env.kwargs.obs=dict algo.ent_coef=0.3"],
)
def test_updates_equal_stock_sb3s_traced_or_not(tmp_path, monkeypatch, overrides):
    monkeypatch.setattr("rlfb.policies.tracing.CALLS_BEFORE_RECORDING", 2)
    monkeypatch.setattr("rlfb.algos.off_policy.UPDATES_PER_REPORT", 1)
    outcomes = []
    for is_stock in (False, True):
        with assembled(tmp_path, f"{overrides} {SMALL}") as algo:
            algo.run(400, lambda: None)
            start, batch = deepcopy(algo.policy.state_dict()), algo.replay_buffer.sample(32)
            monkeypatch.setattr(algo.replay_buffer, "sample", lambda *_, batch=batch, **__: batch)
            for seed in range(10):
                torch.manual_seed(seed)
                (stable_baselines3.SAC.train if is_stock else type(algo).update)(algo, 1, 32)
            outcomes.append((algo.policy.state_dict(), algo.pop_metrics()))
    assert not any(torch.equal(start[key], outcomes[0][0][key]) for key in start)
    torch.testing.assert_close(outcomes[0][0], outcomes[1][0], atol=2e-5, rtol=0)
    assert outcomes[0][1] == pytest.approx(outcomes[1][1], rel=1e-3)


def test_log_probabilities_are_those_of_sb3s_actor(tmp_path):
    with assembled(tmp_path, f"env.id=Pendulum-v1 {SMALL}") as algo:
        algo.run(400, lambda: None)
        batch = algo.feed.history.at(*algo.feed.history.index(90))
        actions, expected = algo.actor.action_log_prob(torch.as_tensor(batch.obs))
        batch.action[:] = 2 * actions.detach().numpy()
        inside = actions.abs().detach().numpy()[:, 0] < 0.99
        np.testing.assert_allclose(algo.log_prob(batch)[inside], expected.detach().numpy()[inside], atol=1e-3)


def test_a_version_1_checkpoint_keeps_its_optimisers(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("samples") / "v1_pendulum_sac", tmp_path / "run")
    before = load_checkpoint(run / "checkpoints" / "latest.safetensors")
    resume(run, f"total_timesteps={before['env_steps'] + 1}")
    after = load_checkpoint(run / "checkpoints" / "latest.safetensors")["algo"]
    n_new = after["n_updates"] - before["algo"]["n_updates"]
    assert [o["n_steps"] for o in after["optimizers"].values()] == [after["n_updates"]] * 3 and 0 < n_new < 5
    squares = [
        part["exp_avg_sq"].ravel() for part in before["algo"]["optimizers"]["critic.optimizer"]["state"].values()
    ]
    assert (after["optimizers"]["critic"]["square"] >= 0.99 * torch.cat(squares)).all()
