"""Learning from stored demonstrations: BASALT's recordings, and the formats that any env can have."""

import shutil
import sys
from contextlib import closing

import bare
import numpy as np
import pytest
import torch
from game import StandIn, line, write_recording
from helpers import FINDCAVE, metrics, resume, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb import registry
from rlfb.algos.playback import Playback
from rlfb.data.demonstrations import Recorded, write_demonstrations
from rlfb.data.episodes import Episode, Episodes
from rlfb.data.labels import LabelStore
from rlfb.envs.minecraft.game.controls import read_controls
from rlfb.envs.minecraft.game.recordings import draw_cursor
from rlfb.policies.vpt.actions import to_minerl
from rlfb.rewards.preference.demonstrated import random_clips

TASK = registry.build("env", {"name": "minerl_waterfall", "python": sys.executable, "resolution": 16})
RED, BLUE = (200, 0, 0), (0, 0, 200)
CUE = "env.id=toy_envs:Cue-v0"


def pressed(tmp_path, *lines):
    """The keys of each step that is kept, by its frame."""
    (tmp_path / "a.jsonl").write_text("\n".join(lines), "utf-8")
    controls = read_controls(tmp_path / "a.jsonl")
    action = to_minerl(controls.actions)
    return {
        frame: " ".join(key for key in sorted(action) if key != "camera" and action[key][i])
        for i, frame in enumerate(controls.frames.tolist())
    }


def test_keys_buttons_the_scroll_wheel_and_a_stuck_attack(tmp_path):
    lines = [
        line(["w", "left.control", "f3"], buttons=[0, 1], new=[0]),
        line(["a", "space", "left.shift", "q"], buttons=[0]),
        line(buttons=[0], new=[0], hotbar=3),
        line(["s", "d", "2"], buttons=[2], hotbar=3),
        line(["e", "w"], hotbar=3),
    ]
    expected = ["forward sprint use", "drop jump left sneak", "attack hotbar.4", "back hotbar.2 right", "inventory"]
    assert list(pressed(tmp_path, *lines).values()) == expected


def test_escape_closes_a_gui_pauses_or_ends_the_episode(tmp_path):
    escape, menu = line(["escape"]), line(gui=True, buttons=[0])
    closing_a_gui = [line(gui=True), escape, escape, line(["w"])]
    pausing = [escape, menu, line(["escape"], gui=True), escape, line(["s"])]
    assert pressed(tmp_path, *closing_a_gui, *pausing, escape, menu, menu) == {
        **{0: "", 1: "inventory", 2: "", 3: "forward"},
        **{8: "back", 9: "ESC"},
    }


@pytest.mark.parametrize(
    ("version", "gui", "degrees"), [("10.0", True, 0.62), ("6.9", False, 0.62), ("6.9", True, 1.61)]
)
def test_small_turns_survive_and_old_recorders_are_scaled_in_a_gui(tmp_path, version, gui, degrees):
    (path := tmp_path / version / "a.jsonl").parent.mkdir()
    path.write_text(line(dx=6, dy=-100, gui=gui))
    assert to_minerl(read_controls(path).actions)["camera"][0] == pytest.approx([-10, degrees], abs=0.01)


@given(st.binary().map(lambda junk: junk.translate(None, b"\r\n").decode(errors="replace")), st.integers(0, 2))
def test_a_bad_line_costs_only_its_own_frame(tmp_path_factory, junk, place):
    lines, expected = [line(["w"]), line(["s"]), line(["a"])], {0: "forward", 1: "back", 2: "left"}
    lines[place] = "{" + junk
    del expected[place]
    assert pressed(tmp_path_factory.mktemp("lines"), *lines) == expected


@given(st.floats(-1e12, 1e12) | st.floats(-40, 1300), st.floats(-40, 740))
def test_the_cursor_is_drawn_where_it_is_or_not_at_all(x, y):
    frame = np.zeros((360, 640, 3), np.uint8)
    draw_cursor(frame, np.array([x, y]))
    rows, columns = np.nonzero(frame[..., 0])
    assert (abs(rows - y / 2 - 8) <= 8).all() and (abs(columns - x / 2 - 8) <= 8).all()
    assert len(rows) > 20 or not (0 <= x < 1240 and 0 <= y < 680)


@pytest.fixture
def recordings(tmp_path):
    """The player walks on while the picture is red, and backs off while it is blue."""
    (folder := tmp_path / "recordings" / "10.0").mkdir(parents=True)
    for i in range(3):
        is_red = np.random.default_rng(i).random(30) < 0.5
        lines = [line(["w" if red else "s"]) for red in is_red]
        write_recording(folder / f"good{i}", [*lines[:-1], "{cut"], np.where(is_red[:, None], RED, BLUE))
    shutil.copy(folder / "good0.mp4", folder / "alone.mp4")
    for name in ("unseen", "damaged"):
        shutil.copy(folder / "good0.jsonl", folder / f"{name}.jsonl")
    (folder / "damaged.mp4").write_bytes((folder / "good0.mp4").read_bytes()[:300])
    return folder.parent


def test_frames_stay_with_their_actions_when_idle_steps_are_dropped(tmp_path):
    lines = [line(["w"]), line(), line(dx=1), line(hotbar=1), line(buttons=[2], hotbar=1), line(["s"], hotbar=1)]
    write_recording(tmp_path / "a", [*lines, line(["a"], gui=True, x=0, y=0), line(["d"])], 30 * np.arange(7))
    for with_idle, kept in ((False, [0, 3, 5, 6]), (True, range(7))):
        actions, observations = TASK.demonstrations(tmp_path).read(0, with_idle)
        pictures = np.array([obs["pov"] for obs in observations])
        np.testing.assert_allclose(pictures[:, -1, -1, 0], 30 * np.array(kept), atol=4)
        assert len(actions) == len(kept) + 1 and (pictures.max(axis=(1, 2, 3)) > 250).tolist()[-2:] == [False, True]


def test_a_video_over_the_size_limit_is_skipped(recordings, monkeypatch):
    monkeypatch.setattr("rlfb.data.video.MAX_SIDE", 30)
    episodes = TASK.demonstrations(recordings)
    assert not list(episodes.read(2, True).observations) and 2 in episodes.skipped()["recordings"]


class Numbered(Episodes):
    def __init__(self, lengths):
        self.lengths = lengths

    def __len__(self):
        return len(self.lengths)

    def read(self, number, with_idle):
        steps = np.column_stack([np.full(self.lengths[number], number), np.arange(self.lengths[number])])
        return Episode(steps, (step for step in steps))


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5).filter(any), st.integers(0, 9))
def test_playback_gives_every_step_once_in_each_pass(lengths, seed):
    playback, row, played = Playback(Numbered(lengths), "", seed), np.arange(1), []
    obs = playback.reset(row, row)
    for _ in range(2 * sum(lengths)):
        played.append(tuple(obs[0]))
        assert (playback.actions() == obs).all()
        obs, _, _, truncated = playback.step(row, playback.actions())
        obs = playback.reset(row, row) if truncated[0] else obs
    everything = [(number, t) for number, length in enumerate(lengths) for t in range(length)]
    assert sorted(played[: sum(lengths)]) == sorted(played[sum(lengths) :]) == everything


@given(st.lists(st.integers(0, 7), min_size=1, max_size=4), st.integers(1, 9))
def test_clips_of_demonstrations_are_whole_stretches_of_one_episode(lengths, n_clips):
    clips = list(random_clips(Numbered(lengths), n_clips, 3, np.random.default_rng(0)))
    assert len(clips) == n_clips * (max(lengths) > 3)
    for clip in clips:
        assert (clip.steps.obs == clip.steps.action).all() and (clip.steps.next_obs - clip.steps.obs == [0, 1]).all()


def test_recordings_are_cloned_and_seed_a_reward_for_the_clone(recordings, tmp_path, monkeypatch, capsys):
    game, clone = StandIn(tmp_path / "game", monkeypatch), tmp_path / "clone"
    sizes = "total_timesteps=480 algo.sequence_length=4 algo.learning_rate=0.02 algo.keys=[forward,back]"
    result = train(clone, f"{game.overrides} algo=bc algo.demonstrations={recordings} {sizes}")
    assert game.noted("seeds") == ["0", "0"]  # only to evaluate
    assert (result.faults["skipped_recordings"], result.faults["skipped_lines"]) == (3, 4)
    assert resume(clone, "total_timesteps=496").faults == result.faults
    assert result.best["by"] == "recency" and "damaged is skipped: its .mp4 is damaged" in capsys.readouterr().out
    pictures = np.full((2, 16, 16, 3), np.array([RED, BLUE])[:, None, None], np.uint8)
    action = to_minerl(rlfb.load_policy(clone).predict({"pov": pictures}, deterministic=True)[0])
    assert (action["forward"].tolist(), action["back"].tolist()) == ([1, 0], [0, 1])

    start = f"algo.model={clone}/policy.model algo.weights={clone}/policy.weights total_timesteps=32"
    seeds = f"reward.demonstrations={recordings} reward.n_demonstration_pairs=8 reward.n_queries=0"
    overrides = f"{game.overrides} {start} reward=preference {seeds} reward.fragment_length=4"
    result = train(run := tmp_path / "run", overrides)
    assert (result.teacher, result.labels["seeded"]) == ("demonstrations", 8)
    assert torch.equal(*(weights(*of)["net.lastlayer.layer.weight"] for of in ([clone], [run, "initial"])))
    with closing(LabelStore(run / "demonstration_labels.sqlite")) as store:
        shown, own = (rlfb.load_reward_model(run)(clip.steps.obs).mean() for clip in store.query(0)[1:])
    shutil.rmtree(recordings)
    assert shown > own and resume(run, "total_timesteps=48").labels["seeded"] == 8


def test_recordings_that_cannot_be_used_are_refused(recordings, tmp_path):
    with pytest.raises(rlfb.RlfbError, match=r"voxel world\. Set env\.python"):
        train(tmp_path / "voxel", f"{FINDCAVE} algo=bc algo.demonstrations={recordings}")
    real = f"env=minerl_waterfall env.python={sys.executable} algo.model=voxel"
    with pytest.raises(rlfb.RlfbError, match=r"longer than reward\.fragment_length=100"):
        train(tmp_path / "short", f"{real} reward=preference reward.demonstrations={recordings}")
    for path in recordings.rglob("good*"):
        path.write_text("#EXTM3U\n")
    with pytest.raises(rlfb.RlfbError, match="no step that can be used"):
        train(tmp_path / "broken", f"{real} algo=bc algo.demonstrations={recordings}")


@pytest.fixture
def experts(tmp_path):
    """On the cue task, they press the action that the cue names."""
    task, rng = registry.build("env", {"name": "gym", "id": "toy_envs:Cue-v0"}), np.random.default_rng(0)
    cues = rng.choice(np.float32([-1, 1]), (6, 11, 1))
    episodes = [Recorded({"obs": cue}, (cue[:-1, 0] > 0).astype(int), False, np.ones(10)) for cue in cues]
    write_demonstrations(tmp_path / "experts.npz", episodes, task.observation_space, task.action_space)
    return tmp_path / "experts.npz"


def test_a_file_is_cloned_without_stepping_an_env_and_resumes_exactly(experts, tmp_path):
    overrides = f"{CUE} algo=bc algo.demonstrations={experts} n_envs=2 algo.n_steps=16 algo.lr_schedule=constant"
    with bare.assembled(tmp_path, overrides) as algo:
        assert isinstance(algo.recorder.envs, Playback)
    bare.train(tmp_path / "whole", f"{overrides} total_timesteps=128")
    assert rlfb.load_policy(tmp_path / "whole").predict(np.float32([[-1], [1]]))[0].tolist() == [0, 1]
    assert metrics(tmp_path / "whole", "train/passes")[128] > 2
    bare.train(tmp_path / "halves", f"{overrides} total_timesteps=64")
    resume(tmp_path / "halves", "total_timesteps=128")
    assert same_weights(weights(tmp_path / "whole"), weights(tmp_path / "halves"))
    with pytest.raises(rlfb.ConfigError, match="Set only one"):
        bare.checked(f"{overrides} algo.demonstrator={tmp_path}/whole")
