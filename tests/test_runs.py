import json
import signal
import subprocess
import time

import av
import numpy as np
import pytest
import yaml
from helpers import (
    FEW_LABELS,
    FINDCAVE,
    QUICK,
    RUN,
    SMALL_OFF_POLICY,
    assembled,
    command,
    metrics,
    resume,
    same_weights,
    train,
    weights,
)

import rlfb
from rlfb.algos.feed import Feed
from rlfb.cli import main
from rlfb.data import files
from rlfb.data.folder import RunFolder
from rlfb.data.labels import LabelStore
from rlfb.training.checkpoints import load_checkpoint

PENDULUM = (
    f"env.id=Pendulum-v1 env.max_episode_steps=20 reward=preference {FEW_LABELS} {SMALL_OFF_POLICY} total_timesteps=400"
)
CARTPOLE = "env.id=CartPole-v1 algo.n_steps=16 algo.n_epochs=2 algo.normalize_observations=true total_timesteps=1280"


def test_the_run_folder(tmp_path, capsys):
    result = train(tmp_path, f"{PENDULUM} condition=A checkpoint.keep=2 eval.every=100")
    stored = json.loads((tmp_path / "result.json").read_text())
    expected = {
        "status": "completed",
        "env": "gym",
        "algo": "sac",
        "reward": "preference",
        "condition": "A",
        "env_steps": 400,
    }
    assert stored.items() >= expected.items()
    assert stored["labels"] == {"asked": 12, "answered": 12, "tied": 0, "skipped": 0}
    evaluations = metrics(tmp_path, "eval/true_return")
    assert list(evaluations) == [0, 104, 200, 304, 400]
    assert (evaluations[0], evaluations[400]) == (result.initial["true_return"], stored["final"]["true_return"])
    names = {path.stem for path in (tmp_path / "checkpoints").iterdir()}
    assert names == {"initial", "best", "latest", "step_000000000360", "step_000000000400"}
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["algo"]["net_arch"] == [16]
    assert json.loads((tmp_path / "run.json").read_text())["versions"]["torch"]
    printed = capsys.readouterr().out
    assert "left, true_return" in printed and "Completed after 400 steps" in printed and "\r" not in printed


@pytest.mark.parametrize("overrides", [PENDULUM, CARTPOLE])
def test_watching_a_run_does_not_change_it_but_the_seed_does(tmp_path, overrides):
    train(tmp_path / "quiet", overrides)
    watched = "eval.every=50 eval.deterministic=false video.n_episodes=1 video.every=200 video.max_steps=3 log_every=1"
    train(tmp_path / "watched", f"{overrides} {watched}")
    train(tmp_path / "other", f"{overrides} seed=1")
    assert same_weights(weights(tmp_path / "quiet"), weights(tmp_path / "watched"))
    assert not same_weights(weights(tmp_path / "quiet"), weights(tmp_path / "other"))
    assert len(list((tmp_path / "watched" / "videos").iterdir())) > 2


def test_no_two_seeds_share_an_env_stream(tmp_path):
    starts = []
    for seed in (0, 1):
        with assembled(tmp_path, f"env.id=CartPole-v1 seed={seed}") as algo:
            starts += map(bytes, algo.recorder.obs)
    assert len(set(starts)) == 16


@pytest.mark.parametrize("overrides", [CARTPOLE, f"{FINDCAVE} total_timesteps=96 env.max_episode_steps=40"])
def test_each_checkpoint_reproduces_its_logged_score(tmp_path, capsys, overrides):
    result = train(tmp_path, f"{overrides} eval.every=32 eval.n_episodes=7 eval.n_envs=3 eval.deterministic=false")
    logged = metrics(tmp_path, "eval/true_return")
    for checkpoint, step in {"initial": 0, "best": result.best["env_steps"], "latest": result.env_steps}.items():
        capsys.readouterr()
        assert main(["eval", str(tmp_path), "--checkpoint", checkpoint]) == 0
        assert json.loads(capsys.readouterr().out)["true_return"] == logged[step]


def test_an_endless_env_is_cut_in_evaluation_and_still_gets_labels(tmp_path, capsys):
    result = train(
        tmp_path, f"env.id=toy_envs:Endless-v0 eval.max_steps=9 reward=preference {FEW_LABELS} total_timesteps=100"
    )
    assert (result.final["true_return"], result.labels["answered"]) == (9, 12)
    assert "eval.max_steps=9" in capsys.readouterr().out


@pytest.mark.parametrize(("auto_steps", "n_episodes"), [(500, 100), (150, 40), (1, 20)])
def test_the_full_evaluation_has_100_episodes_where_they_are_cheap(tmp_path, auto_steps, n_episodes):
    result = train(
        tmp_path, f"env.id=toy_envs:Clock-v0 eval.n_episodes=auto eval.auto_steps={auto_steps} total_timesteps=8"
    )
    assert result.initial["n_episodes"] == result.final["n_episodes"] == n_episodes


def test_wrappers_and_a_fixed_horizon(tmp_path):
    wrappers = (
        "env.wrappers=[{_target_:ClipReward,min_reward:0,max_reward:0.5},gymnasium.wrappers.TimeAwareObservation]"
    )
    result = train(
        tmp_path, f"env.id=toy_envs:Clock-v0 env.kwargs.end=2 env.fixed_horizon=true {wrappers} total_timesteps=8"
    )
    assert (result.final["true_return"], result.final["episode_length"]) == (1, 5)
    assert rlfb.load_policy(tmp_path).observation_space.shape == (2,)


def test_videos_are_h264_of_even_size_and_record_and_watch_work(tmp_path):
    train(tmp_path, "env.id=toy_envs:Cue-v0 total_timesteps=8 video.n_episodes=1")
    assert main(["record", str(tmp_path), "--episodes", "3", "--out", str(tmp_path / "three.mp4")]) == 0
    for path, size in {
        "videos/before.mp4": (134, 132),
        "videos/after.mp4": (134, 132),
        "three.mp4": (266, 262),
    }.items():
        with av.open(tmp_path / path) as video:
            codec, frames = video.streams.video[0].codec_context, list(video.decode(video=0))
            assert (codec.name, codec.pix_fmt, (codec.width, codec.height), len(frames)) == (
                "h264",
                "yuv420p",
                size,
                11,
            )
            assert np.ptp([frame.to_ndarray(format="gray").mean() for frame in frames]) > 50
    start = time.monotonic()
    assert main(["eval", str(tmp_path), "--watch", "--episodes", "1"]) == 0
    assert time.monotonic() - start > 0.9  # eleven frames at the env's ten a second


def test_a_wide_grid_of_episodes_is_shrunk(tmp_path, monkeypatch):
    monkeypatch.setattr("rlfb.training.video.MAX_GRID_WIDTH", 200)
    train(tmp_path, "env.id=toy_envs:Cue-v0 total_timesteps=8 algo.n_steps=2 video.n_episodes=4")
    with av.open(tmp_path / "videos" / "after.mp4") as video:
        assert video.streams.video[0].codec_context.width == 134  # two pictures of 133, at half size


def test_a_missing_renderer_is_reported_at_the_start(tmp_path, capsys):
    assert train(tmp_path, "env.id=toy_envs:Clock-v0 total_timesteps=8 video.n_episodes=1").status == "completed"
    printed = capsys.readouterr().out
    assert printed.index("no videos") < printed.index("steps")


def test_nan_from_the_env_ends_the_run_clearly(tmp_path):
    with pytest.raises(rlfb.RlfbError, match="reward is NaN"):
        train(tmp_path, "env.id=toy_envs:Clock-v0 env.kwargs.fault=no_number")
    assert RunFolder(tmp_path).read_result().status == "failed"


def test_a_run_never_overwrites_or_shares_a_folder(tmp_path):
    train(tmp_path, f"{CARTPOLE} total_timesteps=128")
    before = (tmp_path / "result.json").read_text()
    with pytest.raises(rlfb.RlfbError, match="already holds a run"):
        train(tmp_path, CARTPOLE)
    with RunFolder(tmp_path).locked(), pytest.raises(rlfb.RlfbError, match="in use"):
        resume(tmp_path, "total_timesteps=256")
    assert (tmp_path / "result.json").read_text() == before


def crash_at(monkeypatch, env_steps):
    catch_up = Feed.catch_up

    def crashing(self):
        catch_up(self)
        if self.history.stop * self.history.n_envs >= env_steps:
            raise MemoryError

    monkeypatch.setattr(Feed, "catch_up", crashing)


@pytest.mark.parametrize(
    "overrides",
    [
        f"reward=preference {FEW_LABELS} reward.query=disagreement reward.teacher=noisy reward.last_round_at=0.9",
        "reward=mix reward.weights={env:1,preference:1} reward.env.normalize=true reward.preference.n_queries=9",
        "algo=bc algo.batch_size=2 algo.sequence_length=3 algo.gradient_steps=2",
    ],
)
def test_on_the_embedded_simulator_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, overrides):
    overrides = f"{FINDCAVE} {overrides} total_timesteps=256 checkpoint.every=96"
    whole = train(tmp_path / "whole", overrides)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        crash_at(patch, 190)  # after labels that the last checkpoint has not seen
        train(tmp_path / "broken", overrides)
    resumed = resume((tmp_path / "broken").rename(tmp_path / "moved, with spaces"))
    assert same_weights(weights(whole.path), weights(resumed.path))
    assert (resumed.initial, resumed.final, resumed.labels) == (whole.initial, whole.final, whole.labels)
    assert metrics(resumed.path, "rollout/true_return") == metrics(whole.path, "rollout/true_return")


@pytest.mark.parametrize("algo", ["sac", "td3", "dqn env.id=CartPole-v1"])
def test_an_off_policy_run_resumes_with_its_buffer_and_optimisers(tmp_path, monkeypatch, algo):
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        crash_at(patch, 300)
        train(tmp_path, f"{PENDULUM} algo={algo} algo.train_freq=1 checkpoint.every=200")
    asked = LabelStore(tmp_path / "labels.sqlite").choices()
    result = resume(tmp_path, "total_timesteps=480 reward.n_queries=15")
    assert (result.env_steps, result.labels["asked"]) == (480, 15)
    assert LabelStore(tmp_path / "labels.sqlite").choices().items() >= asked.items() != set()
    state = load_checkpoint(tmp_path / "checkpoints" / "latest.safetensors")
    assert (state["feed"]["history"]["start"], state["feed"]["history"]["stop"]) == (0, 60)
    assert state["feed"]["history"]["columns"]["truncated"][24].any()  # episodes restarted at the checkpoint
    optimizer = next(value for name, value in state["algo"]["optimizers"].items() if "actor" not in name)
    assert optimizer["n_steps"] == state["algo"]["n_updates"] == 48


def test_a_resume_refuses_another_experiment_and_leaves_a_finished_run_alone(tmp_path):
    train(tmp_path, f"{CARTPOLE} total_timesteps=128")
    before = (tmp_path / "result.json").read_text()
    with pytest.raises(rlfb.ConfigError, match=r"(?s)env.id cannot change.*reward cannot change"):
        resume(tmp_path, "env.id=Acrobot-v1 reward=preference")
    with pytest.raises(rlfb.ConfigError, match="can only grow"):
        resume(tmp_path, "total_timesteps=64")
    assert resume(tmp_path, "env=gym env.id=CartPole-v1").status == "completed"
    assert (tmp_path / "result.json").read_text() == before
    with pytest.raises(rlfb.RlfbError, match="not a run folder"):
        resume(tmp_path / "nowhere")


def test_a_save_that_fails_halfway_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    train(tmp_path, f"{CARTPOLE} total_timesteps=128")
    before = weights(tmp_path)

    def disk_full(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(files, "save_file", disk_full)
    with pytest.raises(rlfb.RlfbError, match="No space"):
        resume(tmp_path, "total_timesteps=256")
    assert same_weights(weights(tmp_path), before)
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize(
    ("number", "code", "status"), [(signal.SIGINT, 130, "interrupted"), (signal.SIGKILL, -9, "running")]
)
def test_a_stopped_process_resumes_to_its_budgets(tmp_path, number, code, status):
    overrides = f"{QUICK} {PENDULUM} total_timesteps=6000 hydra.run.dir={tmp_path}"
    with subprocess.Popen(
        [*RUN, *overrides.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None and not (tmp_path / "reward_model.safetensors").exists():
            time.sleep(0.01)
        process.send_signal(number)
        printed, errors = process.communicate(timeout=60)
    assert (process.returncode, RunFolder(tmp_path).read_result().status) == (code, status)
    assert "Traceback" not in errors and (f"resume={tmp_path}" in printed) == (number == signal.SIGINT)
    result = resume(tmp_path)
    assert (result.status, result.env_steps, result.labels["answered"]) == ("completed", 6000, 12)
    steps = [line.partition(",")[0] for line in (tmp_path / "metrics.csv").read_text().splitlines()]
    assert len(steps) == len(set(steps))


def test_in_a_sweep_a_job_that_is_refused_raises_or_dies_spares_the_rest(tmp_path):
    sweep = f"-m {QUICK} env.id=toy_envs:Clock-v0 total_timesteps=8 hydra.sweep.dir={tmp_path} hydra.launcher.n_jobs=2"
    done = command(f"{sweep} env.kwargs.fault=die,crash,null algo=ppo,sac")
    assert done.returncode == 1
    assert all(
        cause in done.stdout for cause in ("died with exit code 9", "the clock broke", "needs continuous actions")
    )
    statuses = {path.parent.name: json.loads(path.read_text())["status"] for path in tmp_path.glob("*/result.json")}
    assert statuses == {"0": "running", "2": "failed", "4": "completed"}


def test_each_job_of_a_sweep_gets_its_own_preset_and_the_plugins(tmp_path):
    plugin = f"plugins=[{rlfb.__path__[0]}/../tests/toy_plugin.py]"
    done = command(f"{QUICK} {plugin} -m env=cue reward=press algo=ppo,dqn total_timesteps=8", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    configs = [yaml.safe_load(path.read_text()) for path in sorted(tmp_path.glob("outputs/*/*/config.yaml"))]
    assert [(config["algo"]["name"], config["algo"].get("n_steps")) for config in configs] == [
        ("ppo", 128),
        ("dqn", 5),
    ]
