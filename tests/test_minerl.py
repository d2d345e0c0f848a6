"""Real Minecraft's path, on the stand-in in `stand_in/`."""

import collections
import io
import json
import pickle
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from pathlib import Path

import cv2
import httpx
import numpy as np
import pytest
import torch
from game import PYTHON, StandIn, steps_shown
from helpers import FINDCAVE, QUICK, assembled, history_of, metrics, resume, train, wait_until, weights
from hypothesis import given
from hypothesis import strategies as st
from people import answer, queue, serving

import rlfb
from rlfb import registry
from rlfb.cli import main
from rlfb.data.clips import REPLAY_VIDEO, Span, episodes
from rlfb.data.footage import Footage
from rlfb.data.history import FRAME, LOST
from rlfb.data.labels import LabelStore
from rlfb.data.transitions import EXTRA, Transitions
from rlfb.data.video import read_video
from rlfb.envs.minecraft.game.pictures import squeezed
from rlfb.envs.minecraft.game.tasks import FindCave
from rlfb.labelling.camera import Camera
from rlfb.policies.vpt.files import read_architecture
from rlfb.policies.vpt.network import VPT, Architecture
from rlfb.training.launch import resolve

ONE, TWO = np.arange(1), np.arange(2)
WAIT, TURN, ESC = [60, 0, 0], [65, 289, 0], [60, 0, 1]
PRESS = f"plugins=[{Path(__file__).parent}/toy_plugin.py] reward=press"
TASKS = {"findcave": 3600, "waterfall": 6000, "animalpen": 6000, "buildhouse": 14400}


@pytest.fixture
def game(tmp_path, monkeypatch):
    yield (stand_in := StandIn(tmp_path / "game", monkeypatch))
    assert not stand_in.survivors()


def step(envs, *actions):
    outcome = envs.step(np.arange(len(actions)), np.array(actions))
    return list(zip(outcome.terminated.tolist(), outcome.truncated.tolist(), strict=True))


def frames_of(video):
    return list(read_video(io.BytesIO(bytes(video))))


@pytest.mark.parametrize(("name", "limit"), TASKS.items())
def test_each_task_has_its_limit_a_person_and_the_original_values_and_never_falls_back(game, name, limit):
    with pytest.raises(rlfb.ConfigError, match=r"needs env\.python"):
        resolve([f"env=minerl_{name}", "reward=preference", *["env.backend=minerl"] * (name == "findcave")])
    words = [f"env=minerl_{name}", "reward=preference", f"env.python={PYTHON}", "algo.model=voxel"]
    config, task, *_ = resolve(words)
    assert (task.backend, task.max_episode_steps, task.step_limit) == ("minerl", limit, limit)
    assert (config.reward["teacher"], config.env["python"]) == ("human", str(PYTHON))
    assert (
        config.reward["fragment_length"] >= 3 * task.fps and config.algo["kl_coef"] and config.eval.max_steps >= limit
    )
    config, task, *_ = resolve([*words, "hyperparams=original"])
    assert (task.observation_space["pov"].shape, task.max_episode_steps, config.n_envs) == ((128, 128, 3), 20, 1)
    assert (config.reward["fragment_length"], config.algo["kl_coef"], config.algo["learning_rate"]) == (10, 0, 3e-4)
    with closing(task.make(1)) as envs:
        assert envs.reset(ONE, ONE)["pov"].shape == (1, 128, 128, 3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.python=missing/python", "is not a Python interpreter. `make minerl`"),
        (f"env.python={sys.prefix}", r"Did you mean .*bin/python\?"),
        (f"env.python={sys.executable} env.max_episode_steps=3601", "MineRL ends this task after 3600"),
        (f"env.python={sys.executable} reward.teacher=oracle", "needs a true reward"),
        (f"env.python={sys.executable}", r"no working MineRL 1\.0 \(ModuleNotFoundError"),
    ],
)
def test_a_wrong_set_up_is_named(tmp_path, overrides, message):
    with pytest.raises(rlfb.RlfbError, match=message):
        train(tmp_path, f"env=minerl_findcave reward=preference algo.model=voxel n_envs=1 {overrides}")


def test_every_reset_is_seeded_and_frames_and_actions_cross(game):
    with game.envs(2) as envs:
        first = envs.reset(TWO, np.array([5, 2**32 - 1]))["pov"]
        assert (envs.reset(ONE + 1, np.array([5]))["pov"][0] == first[0]).all() and (first[0] != first[1]).any()
        before = envs.render(0)
        step(envs, WAIT, TURN)
        still, turned = envs.extras(TWO)[FRAME]
        assert (before.shape, steps_shown(still)) == ((360, 640, 3), 1) and (still[20:] == before[20:]).all()
        assert (turned[20:, :-91] == before[20:, 91:]).all()  # 10 degrees to the right, of 70
        assert (envs.step(ONE, np.array([WAIT])).obs["pov"][0] == squeezed(envs.render(0), 128)).all()
    assert sorted(game.noted("seeds")) == ["4294967295", "5", "5"] and len(game.noted("closed")) == 2


def test_pictures_are_squeezed_as_openai_does(vpt_data):
    frame, expected = np.load(vpt_data / "tiny_inputs.npz")["pov"], np.load(vpt_data / "tiny_expected.npz")
    np.testing.assert_allclose(squeezed(frame, 128), expected["pov_resized"].astype(int), atol=1)


def test_esc_and_death_terminate_and_the_limits_truncate(game, monkeypatch):
    game.order(dies_at=2)
    with game.envs(2, max_episode_steps=2) as envs:
        envs.reset(TWO, TWO)
        assert step(envs, WAIT, ESC) == [(False, False), (True, False)] and step(envs, WAIT)[0][0]
        assert [(envs.metrics(row)["death_rate"], envs.metrics(row)["esc_rate"]) for row in TWO] == [(1, 0), (0, 1)]
    game.order(limit=4)
    monkeypatch.setattr(FindCave, "step_limit", 4)
    with game.envs(2, max_episode_steps=4) as envs:
        envs.reset(TWO, TWO)
        assert {flags for _ in range(3) for flags in step(envs, WAIT, WAIT)} == {(False, False)}
        assert step(envs, WAIT, ESC) == [(False, True), (True, True)]


def test_a_fault_truncates_and_restarts_only_its_own_game(game):
    kinds = {"hang": "hangs", "error_frame": "error_frames", "raise": "crashes", "exit": "crashes"}
    game.order(faults=dict(enumerate(kinds, 10)))  # the second game never gets as old as that
    with game.envs(2, step_timeout=2) as envs:
        envs.reset(TWO, TWO)
        expected = collections.Counter()
        for i, kind in enumerate(kinds.values()):
            while steps_shown(envs.render(0)) < 9 + i:
                good = envs.step(ONE, np.array([WAIT])).obs["pov"][0]
            outcome = envs.step(TWO, np.array([TURN, WAIT]))
            assert outcome.truncated.tolist() == envs.lost(TWO).tolist() == [True, False]
            assert not outcome.terminated.any() and (outcome.obs["pov"][0] == good).all() and len(game.survivors()) == 4
            envs.reset(ONE, ONE)
            assert step(envs, WAIT, WAIT) == [(False, False)] * 2
            assert [steps_shown(envs.render(row)) for row in TWO] == [1, 2 * i + 2]
            expected[kind] += 1
            assert collections.Counter(envs.faults()) == expected


def test_a_failed_reset_is_tried_again_with_its_seed_but_not_for_ever(game, monkeypatch):
    game.order(reset_faults=["raise", "hang"])
    with game.envs(reset_timeout=4) as envs:
        envs.reset(ONE, ONE + 7)
        assert set(game.noted("seeds")) == {"7"} and envs.faults()["crashes"] and envs.faults()["hangs"]
    monkeypatch.delenv("DISPLAY")
    with game.envs(retries=1) as envs, pytest.raises(rlfb.RlfbError, match=r"2 times in a row.*GLFW.*rlfb doctor"):
        envs.reset(ONE, ONE)


def test_resets_and_steps_run_side_by_side(game):
    game.order(together=2)
    with game.envs(2, reset_timeout=30, step_timeout=30) as envs:
        envs.reset(TWO, TWO)
        assert step(envs, WAIT, WAIT) == [(False, False)] * 2 and not any(envs.faults().values())


def test_a_game_that_died_while_idle_or_has_grown_too_large_comes_back(game):
    game.order(idle_seconds=1, leak_mb=30)
    with game.envs(max_memory_gb=0.15) as envs:
        envs.reset(ONE, ONE)
        time.sleep(1.1)
        assert step(envs, WAIT) == [(False, True)]
        game.order(leak_mb=30)
        for n_steps in (1, 5, 0):
            assert not envs.faults()["memory_restarts"]
            envs.reset(ONE, ONE)
            assert not any(any(step(envs, WAIT)[0]) for _ in range(n_steps))
        assert envs.faults() == {"hangs": 0, "crashes": 0, "error_frames": 1, "memory_restarts": 1}


def test_nothing_outlives_a_killed_run_even_if_the_game_hangs(game):
    game.order(faults={"1": "hang"})
    script = f"""if True:
        from rlfb.envs.minecraft.game.settings import launch
        instance = launch("{PYTHON}", "MineRLBasaltFindCave-v0")
        for request in ("reset", {{"seed": 0}}), ("step", {{"camera": [0, 0], "ESC": 0}}):
            instance.ask(*request, 100)
            instance.reply()
    """
    with subprocess.Popen([sys.executable, "-c", script]) as run:
        wait_until((game.folder / "fault_1").exists)
        assert len(game.survivors()) == 4
        run.kill()
    wait_until(lambda: not game.survivors(), 20)


@given(st.integers(0, 1000))
def test_no_clip_holds_a_lost_step(seed):
    lost, terminated = np.random.default_rng(seed).random((2, 12, 3)) < 0.2
    history = history_of(terminated & ~lost, lost)
    history.write(LOST, *history.index(0), lost.ravel())
    covered = np.zeros_like(lost, int)
    for span in episodes(history, 0):
        covered[span.start : span.stop, span.env] += 1
        assert span.length and (span.finished or span.stop == 12)
    assert (covered == ~lost).all()


def test_a_lost_step_teaches_ppo_nothing_and_full_frames_stay_out_of_memory(game, tmp_path):
    game.order(faults={"4": "error_frame"})
    with assembled(tmp_path, f"{game.overrides} {PRESS}") as algo:
        algo.feed.reward.score = lambda batch: np.where(batch.columns[LOST], 1e6, 1.0)
        algo.run(16, lambda: None)
    lost = algo.feed.history.at(*algo.feed.history.index(0)).columns[LOST]
    assert lost.sum() == 1 and EXTRA + FRAME not in algo.feed.history.names()
    assert algo.rollout.advantages[lost].abs() < 1e-5 and algo.rollout.advantages.abs().max() < 20


@given(st.integers(1, 9), st.integers(1, 30))
def test_footage_keeps_a_window_of_frames_and_little_more(tmp_path_factory, window, n_steps):
    with closing(Footage(folder := tmp_path_factory.mktemp("footage"), window, 20)) as footage:
        for t in range(n_steps):
            frames = np.full((2, 16, 16, 3), [[[[0, 0, 255]]], [[[8 * t, 0, 0]]]], np.uint8)
            footage.add(Transitions({EXTRA + FRAME: frames}))
        length = min(window, n_steps)
        assert length <= footage.reach(1) <= 1.25 * window + 4 and not any(folder.iterdir())
        video = footage.for_clip(Span(1, 100 - length, 100, False, False), 100)[REPLAY_VIDEO]
    expected = [[8 * t, 0, 0] for t in range(n_steps - length, n_steps)]
    np.testing.assert_allclose([frame[8, 8] for frame in frames_of(video)], expected, atol=7)


def resume_with_a_person(run, overrides, log, n_answers):
    """In this process, which saves starting another."""

    def label():
        try:
            port = wait_until(lambda: re.search(r"Label at http://\S+:(\d+)/", log.read_text()))[1]
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
                answer(client, run, n_answers)
        except Exception:
            signal.raise_signal(signal.SIGINT)  # or the run would wait for ever
            raise

    with log.open("w") as file, redirect_stdout(file), ThreadPoolExecutor() as pool:
        person, result = pool.submit(label), resume(run, overrides)
    person.result()
    return result


def test_a_person_labels_full_size_clips_across_faults_and_a_kill(game, tmp_path, monkeypatch, capsys):
    game.order(faults={"6": "error_frame"})
    run, labels = tmp_path / "run", "reward.n_queries=4 reward.n_rounds=2 reward.initial_fraction=0.5"
    overrides = f"{QUICK} {game.overrides} reward=preference {labels} reward.fragment_length=5 total_timesteps=64"
    arguments = ["train", *overrides.split(), "checkpoint.every=16", "video.n_episodes=1", f"hydra.run.dir={run}"]
    with serving(arguments, tmp_path / "log") as (_, client):
        pair = wait_until(lambda: queue(client)["pairs"])[0]
        assert frames_of(client.get(pair["left"]["video"]).content)[0].shape == (360, 640, 3)
        for pair in wait_until(lambda: len(pairs := queue(client)["pairs"]) == 2 and pairs):
            client.put(f"/api/pairs/{pair['id']}/answer", json={"participant": "ann", "choice": "left"})
        wait_until(lambda: (tmp_path / "log").read_text().count("Waiting") == 2)
    wait_until(lambda: not game.survivors(), 20)

    with monkeypatch.context() as patch, pytest.raises(rlfb.RlfbError, match=r"not started by you.*env\.python"):
        patch.setenv("RLFB_STATE_DIR", str(tmp_path / "stranger"))
        resume(run)
    assert resume_with_a_person(run, "env.step_timeout=100", tmp_path / "log", 2).status == "completed"
    result = json.loads((run / "result.json").read_text())
    assert (result["env_backend"], result["final"]["true_return"], result["labels"]["answered"]) == ("minerl", None, 4)
    assert result["best"]["by"] == "learned_reward" and "chosen by the learned one" in (tmp_path / "log").read_text()
    assert result["faults"]["error_frames"] == metrics(run, "faults/error_frames")[64] == 1
    assert [steps_shown(frame) for frame in frames_of((run / "videos" / "after.mp4").read_bytes())] == list(range(13))
    with closing(LabelStore(run / "labels.sqlite")) as store:
        for number in range(4):
            for side, clip in enumerate(store.query(number)[1:]):
                shown = frames_of(store.film(number, side, "default"))
                assert not clip.arrays[LOST].any() and set(np.diff([steps_shown(frame) for frame in shown])) <= {1}
                seen = np.array([squeezed(frame, 16) for frame in shown], float)
                assert np.abs(seen - clip.steps.obs["pov"]).mean() < 6

    shutil.copytree(run, tmp_path / "twin")
    assert main(f"study {run} {tmp_path}/twin --out {tmp_path}/study --pairs 1 --practice 0".split()) == 0
    with closing(LabelStore(tmp_path / "study" / "labels.sqlite")) as store:
        assert [steps_shown(frame) for frame in frames_of(store.film(0, 1, "default"))] == list(range(13))
    assert main(["report", str(run)]) == 0 and "esc_rate" in capsys.readouterr().out


def test_stored_clips_are_filmed_without_the_game(tmp_path):
    task = registry.build("env", {"name": "minerl_findcave", "python": "missing"})
    with closing(LabelStore(shutil.copy(Path(__file__).parent / "samples/v1_minerl/labels.sqlite", tmp_path))) as store:
        clip = store.query(0).first
    Camera(task, ["default"]).write(tmp_path / "clip.webm", clip, "default")
    assert cv2.VideoCapture(str(tmp_path / "clip.webm")).read()[1].shape == (360, 640, 3)
    assert len(frames_of(clip.arrays[REPLAY_VIDEO])) == len(clip.steps) == 5


def test_the_doctor_names_each_remedy_and_starts_the_game(game, tmp_path, monkeypatch, capsys):
    def doctor(java_version, *words):
        (java := tmp_path / "java").write_text(f"#!/bin/sh\necho 'openjdk version \"{java_version}\"' >&2")
        java.chmod(0o755)
        return main(["doctor", *words]), capsys.readouterr().out.splitlines()

    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    status, lines = doctor("1.8.0_392", *game.overrides.split())
    assert status == 0 and [line.split("  ok  ")[0].strip() for line in lines][3:] == ["model files", "game"]
    assert "gym 0.23.1, NumPy 1.23.5" in lines[2]
    monkeypatch.delenv("DISPLAY")
    status, lines = doctor("17.0.1", f"env.python={sys.executable}", "algo.model=voxel", "algo.weights=missing")
    remedies = ["openjdk-8-jdk", "xvfb-run -a", "make minerl", "Video-Pre-Training"]
    assert status == 1 and all("FAILED" in line and word in line for line, word in zip(lines, remedies, strict=True))


@pytest.mark.parametrize(("width", "n_parameters"), [(1, 70_998_654), (2, 248_495_294), (3, 532_504_318)])
def test_openais_three_model_files_give_its_three_sizes(tmp_path, width, n_parameters):
    net = {"hidsize": 1024 * width, "impala_width": 4 * width, "attention_heads": 8 * width, "img_shape": [128, 128, 3]}
    net |= {"n_recurrence_layers": 4, "attention_memory_size": 256, "timesteps": 128, "active_reward_monitors": {}}
    content = {"model": {"args": {"net": {"args": net}, "pi_head_opts": {"temperature": 2}}}}
    (tmp_path / "x.model").write_bytes(pickle.dumps(content | {"unread": [collections.UserDict(a=1), Path("a")]}))
    with torch.device("meta"):
        state = VPT(read_architecture(tmp_path / "x.model")).state_dict()
    assert sum(tensor.numel() for tensor in state.values()) == n_parameters


def test_an_export_loads_strictly_and_acts_as_the_run_does(tmp_path, capsys):
    train(run := tmp_path / "run", f"{FINDCAVE} total_timesteps=32")
    assert main(["export", str(run)]) == 0
    model, exported = map(Path, capsys.readouterr().out.splitlines()[-2:])
    arguments = pickle.loads(model.read_bytes())["model"]["args"]
    network = VPT(Architecture(**arguments["net"]["args"], **arguments["pi_head_opts"]))
    network.load_state_dict(torch.load(exported), strict=True)
    actor, frames = rlfb.load_policy(run).actor, torch.randint(256, (1, 1, 64, 64, 3), dtype=torch.uint8)
    output, _ = network(frames, torch.ones(1, 1, dtype=torch.bool))
    ours = actor.pi_head["buttons"](
        actor.net.latent(actor.encode_step(actor.view({"pov": frames[0].numpy()}), np.ones(1, bool), None).inputs)
    )
    torch.testing.assert_close(output.buttons_logp[0][:, actor.buttons], ours, atol=1e-4, rtol=0)
    assert not torch.equal(network.net.lastlayer.layer.weight, weights(run, "initial")["net.lastlayer.layer.weight"])
    sac = Path(__file__).parent / "samples" / "v1_pendulum_sac"
    refused = {"exists already": (run, exported), "end in .weights": (run, "x.pt"), "only a VPT": (sac, "x.weights")}
    for message, (source, out) in refused.items():
        assert main(["export", str(source), "--out", str(out)]) and message in capsys.readouterr().err
