import os

import gymnasium
import psutil
import pytest
import toy_slow
from helpers import assembled, same_weights, train, weights

from rlfb.errors import RlfbError
from rlfb.training import machine, workers

SLOW = "env.id=toy_slow:Slow-v0 n_envs=5 algo.n_steps=8 algo.n_epochs=1"


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def test_workers_change_no_number_even_of_an_env_that_only_this_process_has_registered(tmp_path, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", None)
    gymnasium.registry["Mine-v0"] = gymnasium.envs.registration.EnvSpec(
        "Mine-v0", lambda: toy_slow.Slow(), None, False, 6
    )
    for n_workers in (0, 2):
        mix = "env.id=Mine-v0 env.cell_size=0.5 reward=mix reward.weights={env:1,grid_oracle:1}"
        train(tmp_path / str(n_workers), f"{SLOW} {mix} total_timesteps=200 workers={n_workers}")
    assert same_weights(weights(tmp_path / "0"), weights(tmp_path / "2"))


@pytest.mark.parametrize(("fails", "message"), [("dies", "died with exit code 7"), ("raises", "the motor burnt out")])
def test_a_failing_worker_ends_the_run_with_the_cause(tmp_path, fails, message):
    with pytest.raises(RlfbError, match=message):
        train(tmp_path, f"{SLOW} env.kwargs={{fails:{fails},home:{os.getpid()}}} workers=1")


@pytest.mark.parametrize(("drift", "is_spread"), [(0.0, True), (0.5, False)])
def test_a_slow_env_gets_workers_unless_it_plays_otherwise_there(tmp_path, monkeypatch, caplog, drift, is_spread):
    monkeypatch.setattr(machine, "n_cores", lambda: 2)
    monkeypatch.setattr(toy_slow, "DRIFT", drift)
    with assembled(tmp_path, f"{SLOW} env.kwargs.seconds=0.005") as algo:
        assert isinstance(algo.recorder.envs, workers.SpreadEnvs) == is_spread
    assert ("stepped in one process" in caplog.text) != is_spread


@pytest.mark.parametrize(
    ("step_seconds", "n_envs", "steps", "n_cores", "n_workers"),
    [
        (2e-5, 8, 10**8, 16, 0),  # messages would cost more than the steps
        (1e-2, 8, 1000, 16, 0),  # so would starting them
        (1e-2, 8, 10**5, 1, 0),
        (1e-2, 8, 10**5, 16, 7),
        (1e-2, 8, 10**5, 7, 3),  # with seven processes, one would still have two envs
        (2e-4, 16, 10**6, 16, 5),
    ],
)
def test_the_number_of_workers_suits_the_env_the_run_and_the_cores(step_seconds, n_envs, steps, n_cores, n_workers):
    assert workers.n_worthwhile(step_seconds, n_envs, steps, n_cores) == n_workers


def test_workers_are_refused_for_a_simulator_that_steps_its_own_batch(tmp_path):
    with pytest.raises(RlfbError, match="workers=2 is for Gymnasium envs"):
        train(tmp_path, "env=tiles workers=2")
