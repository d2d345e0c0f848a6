"""A full disk, too little memory, NaN, an env that fails, and secrets."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import toy_envs
from helpers import SMALL_OFF_POLICY, assembled, resume, same_weights, train, weights

import rlfb
from rlfb.data import memory
from rlfb.data.folder import RunFolder
from rlfb.data.secrets import keys_with_secrets, without_secrets
from rlfb.training.evaluation import evaluate, summarize
from rlfb.training.launch import resolve
from rlfb.training.run import _Run

CUE = "env.id=toy_envs:Cue-v0"
SECRET = "s3cr3t-made-up-for-this-test"


@contextmanager
def files_limited_to(n_bytes):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_ends_the_run_clearly_and_it_resumes(tmp_path, capsys):
    overrides = f"{CUE} algo=dqn {SMALL_OFF_POLICY} algo.train_freq=16 total_timesteps=4096"
    with pytest.raises(rlfb.RlfbError, match=f"no room to write.*resume={tmp_path}"), files_limited_to(70_000):
        train(tmp_path, overrides)
    failed = RunFolder(tmp_path).read_result()
    assert failed.status == "failed" and 0 < failed.env_steps < 4096 and not list(tmp_path.rglob("*.partial"))
    assert resume(tmp_path).env_steps == 4096
    assert "Resuming from step 0." not in capsys.readouterr().out


@pytest.mark.parametrize(
    "algo",
    [
        "algo=ppo algo.n_steps=8",
        f"algo=dqn {SMALL_OFF_POLICY} algo.train_freq=1",
        f"algo=sac {SMALL_OFF_POLICY} env.kwargs.continuous=true",
    ],
)
def test_nan_weights_end_the_run_clearly_and_reach_no_checkpoint(tmp_path, monkeypatch, algo):
    good = {}

    def spoil(run, at_boundary=_Run._at_boundary):
        at_boundary(run)
        if run.algo.num_timesteps == 128:
            good.update(weights(tmp_path))
            with torch.no_grad():
                for parameter in run.algo.agent.parameters():
                    parameter.fill_(torch.nan)

    monkeypatch.setattr(_Run, "_at_boundary", spoil)
    with pytest.raises(rlfb.RlfbError, match=r"diverged.*algo\.learning_rate"):
        train(tmp_path, f"{CUE} {algo} total_timesteps=320 checkpoint.every=64")
    assert same_weights(weights(tmp_path), good) and "diverged" in RunFolder(tmp_path).read_result().error


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 2**30}),
        ("0::/", {"memory.max": 2**30}),
        ("5:cpu:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": 2**30}),
    ],
)
def test_a_buffer_must_fit_the_memory_of_its_container_or_job(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    with pytest.raises(rlfb.ConfigError, match=r"job has 1\.0 GiB\. Lower algo\.buffer_size"):
        resolve(["env.id=Pendulum-v1", "algo.buffer_size=4e7", "total_timesteps=4e7"])


def test_an_episode_in_which_the_env_fails_is_left_out_of_an_evaluation(tmp_path, monkeypatch):
    checked = resolve(["env.id=toy_envs:Recall-v0", "eval.n_envs=6"])
    with assembled(tmp_path, "env.id=toy_envs:Recall-v0 n_envs=6") as algo:
        envs = algo.recorder.envs
        whole = evaluate(checked.task, envs, algo.agent, checked.config.eval, 6)
        monkeypatch.setattr(envs, "lost", lambda rows: rows < 2)
        cut = evaluate(checked.task, envs, algo.agent, checked.config.eval, 6)
    assert all(np.isnan(list(episode.metrics.values())).all() for episode in cut[:2])
    assert summarize(cut) == summarize(whole[2:]) | {"n_episodes": 6}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("method", "old"),
    [
        ("reset", lambda self: self.observation_space.sample()),
        ("reset", lambda self, seed=None, options=None: self.observation_space.sample()),
        ("step", lambda self, action: (self.observation_space.sample(), 0.0, False, {})),
    ],
)
def test_an_env_with_the_old_gyms_interface_is_told_what_to_change(tmp_path, monkeypatch, method, old):
    old.__qualname__ = method
    monkeypatch.setattr(toy_envs.Cue, method, old)
    with pytest.raises(rlfb.RlfbError, match="old Gym's interface"):
        train(tmp_path, f"{CUE} total_timesteps=64")


def test_what_counts_as_a_secret(monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", SECRET)
    secret = {"url": "https://me:pw@lab.test/x", "api_key": "12345678", "list": [{"note": f"it is {SECRET}"}]}
    plain = {"url": "http://me@lab.test:80/a@b", "token": "red", "eos_token": "<|endoftext|>", "keys": ["observation"]}
    assert list(keys_with_secrets({"a": secret, "b": plain})) == ["a.url", "a.api_key", "a.list.0.note"]
    assert without_secrets(f"{SECRET} at postgresql://me:p@ss@db/x") == "*** at postgresql://me:***@db/x"


def test_a_config_with_a_secret_is_refused_without_showing_it(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", SECRET)
    with pytest.raises(rlfb.ConfigError, match=r"env\.kwargs\.login seems to hold") as refusal:
        train(tmp_path / "run", f"{CUE} env.kwargs.login=${{oc.env:LAB_TOKEN}}")
    assert SECRET not in str(refusal.value) and not (tmp_path / "run").exists()


def test_no_secret_around_a_run_reaches_its_folder_or_wandb(tmp_path, monkeypatch):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@a.test", *arguments], check=True)

    def fail(run):
        raise ValueError(f"cannot log in with {SECRET}")

    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("")
    for words in ("init -q", "add notes", "commit -qm first", f"remote add origin https://{SECRET}@lab.test/a.git"):
        git(*words.split())
    (tmp_path / "notes").write_text(SECRET)
    monkeypatch.setenv("LAB_TOKEN", SECRET)
    monkeypatch.setenv("WANDB_SAVE_CODE", "true")
    monkeypatch.setattr(sys, "argv", ["rlfb", f"hydra.sweeper.storage=postgresql://me:{SECRET}@db/x"])
    monkeypatch.setattr(_Run, "_end", fail)
    with pytest.raises(ValueError, match="cannot log in"):
        train(tmp_path / "run", f"{CUE} total_timesteps=8 algo.n_steps=2 wandb.mode=offline")
    stored = {path.name: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}
    (record,) = [content for name, content in stored.items() if name.endswith(".wandb")]
    assert b"cannot log in with ***" in record
    assert RunFolder(tmp_path / "run").about()["git"]["commit"].encode() in record
    assert [name for name, content in stored.items() if SECRET.encode() in content] == []
