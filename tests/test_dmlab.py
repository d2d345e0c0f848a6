"""On a stand-in: DeepMind Lab itself has to be built from source."""

import json
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import bare
import numpy as np
import psutil
import pytest
from helpers import metrics, train

from rlfb import registry
from rlfb.envs.dmlab.published import ACTION_SETS, SCENARIOS, ActionSet
from rlfb.errors import ConfigError, RlfbError
from rlfb.protocols import CAMERA, EPISODES_PER_SEED, FIRST_TRAINING_SEED, POSITION, TRUE_REWARD

PYTHON = Path(__file__).with_name("stand_in") / "lab" / "python"
ROW, FORWARD = np.arange(1), np.zeros(1, int)


class StandIn:
    def __init__(self, folder, monkeypatch):
        self._folder, self._monkeypatch = folder, monkeypatch
        self.order()

    def order(self, **orders):
        self._monkeypatch.setenv("LAB_STAND_IN", json.dumps({"folder": str(self._folder), **orders}))

    def noted(self, name):
        path = self._folder / "notes"
        notes = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [note[name] for note in notes if name in note]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    yield (stand_in := StandIn(tmp_path, monkeypatch))
    assert not any(map(psutil.pid_exists, stand_in.noted("pid")))
    assert not any(Path(folder).parent.exists() for folder in stand_in.noted("temporary"))


def task(**values):
    return registry.build("env", {"name": "dmlab", "python": str(PYTHON), **values})


def settings(**values):
    return registry.get("env", "dmlab").settings(values)


def play(envs, seed=0):
    """The steps of an episode of going forward."""
    envs.reset(ROW, np.array([seed]))
    steps = [envs.step(ROW, FORWARD)]
    while not (steps[-1].terminated[0] or steps[-1].truncated[0]):
        steps.append(envs.step(ROW, FORWARD))
    return steps


def frame_shown(envs):
    number, *mark = envs.sense(CAMERA, ROW)[0, 0, 0]
    assert mark == [1, 2]
    return number


def test_the_scenarios_have_their_published_lengths_actions_and_scores():
    tasks = {name: task(scenario=name) for name in SCENARIOS}
    assert {name: (t.max_episode_steps, t.action_space.n, t.headline) for name, t in tasks.items()} == {
        **dict.fromkeys(["sparse", "verysparse", "sparseplusdoors"], (1800, 9, "true_return")),
        **dict.fromkeys(["dense1", "dense2"], (900, 9, "true_return")),
        "noreward": (1800, 9, "coverage"),
        "norewardnofire": (1800, 8, "coverage"),
    }
    assert TRUE_REWARD not in tasks["noreward"].provides()
    assert (tasks["sparse"].observation_space.shape, tasks["sparse"].camera_space.shape) == ((84, 84, 3), (120, 160, 3))
    assert [len(ACTION_SETS[name]) for name in get_args(ActionSet)] == [9, 8, 10, 7, 3, 4]
    assert not any(ACTION_SETS["withidle"][-1] + ACTION_SETS["defaultwithidle"][-1])


def test_options_reach_the_engine_as_text(lab):
    lab.order(patched=True)
    values = {"scenario": "verysparse", "maze_size": 11, "room_count": 3, "options": {"quickRestart": False}}
    assert not list(settings(python=str(PYTHON), **values).mismatches(None, "env"))
    assert lab.noted("config") == [
        {"width": "160", "height": "120", "fps": "60", "mixerSeed": str(0x600D5EED), "episodeLengthSeconds": "120"}
        | {"mazeHeight": "11", "mazeWidth": "11", "roomCount": "3", "minGoalDistance": "10", "quickRestart": "false"}
    ]


def test_the_seed_alone_decides_an_episode_and_each_split_has_its_mixer(lab):
    seeds = [5, 6, 5, EPISODES_PER_SEED + 5, FIRST_TRAINING_SEED, 2**32 - 1, 5]
    with closing(task().make(1)) as envs:
        seen = [envs.reset(ROW, np.array([seed])).tobytes() for seed in seeds]
    assert seen[0] == seen[2] == seen[6] and len(set(seen)) == 5
    mixers = [int(config["mixerSeed"]) for config in lab.noted("config")]
    assert mixers == [0x600D5EED, 0x2B79ED94, 0x3D23BE66, 0x600D5EED]


@pytest.mark.parametrize(("frame_skip", "n_steps"), [(4, 15), (7, 9), (59, 2)])
def test_the_time_limit_truncates_on_the_last_picture_and_keeps_the_last_reward(lab, frame_skip, n_steps):
    lab.order(goal=60)
    with closing((made := task(episode_seconds=1, frame_skip=frame_skip)).make(1)) as envs:
        steps = play(envs)
        assert len(steps) == made.max_episode_steps == n_steps
        assert (steps[-1].terminated[0], steps[-1].truncated[0], steps[-1].reward[0]) == (False, True, 10)
        assert frame_shown(envs) >= 59


@pytest.mark.parametrize(
    ("values", "ending"),
    [
        ({}, (15, False, 10)),
        ({"scenario": "noreward"}, (15, False, 0)),
        ({"end_on_respawn": True}, (6, True, 10)),
        ({"scenario": "dense1"}, (6, True, 10)),
        ({"scenario": "contributed/dmlab30/rooms_collect_good_objects_test"}, (6, True, 10)),
    ],
)
def test_what_a_goal_does(lab, values, ending):
    lab.order(goal=22)
    with closing(task(episode_seconds=1, **values).make(1)) as envs:
        steps = play(envs)
        assert (len(steps), steps[-1].terminated[0], sum(step.reward[0] for step in steps)) == ending
        assert frame_shown(envs) == (20 if ending[1] else 59)


def test_each_engine_gets_its_own_action_and_the_tv_shows_in_all_pictures(lab):
    rows = np.arange(2)
    with closing(task(noisy_tv="noise_action").make(2, render=True)) as envs:
        envs.reset(rows, np.array([3, 3]))
        start = envs.sense(POSITION, rows)
        for _ in range(6):
            obs = envs.step(rows, np.array([0, 8])).obs
        assert np.allclose(envs.sense(POSITION, rows) - start, [[120, 0, 0], [0, 0, 0]])
        assert [envs.metrics(row)["coverage"] for row in rows] == [5, 1]
        for pictures in obs, envs.sense(CAMERA, rows), [envs.render(row) for row in rows]:
            assert [picture[-20:, -20:].any() for picture in pictures] == [False, True]


@pytest.mark.parametrize(("fault", "kind"), [("raise", "crashes"), ("die", "crashes"), ("hang", "hangs")])
def test_an_engine_that_fails_loses_one_step_and_is_restarted(lab, fault, kind):
    lab.order(fault=fault, at=10)
    with closing(task(episode_seconds=1, step_timeout=2 if fault == "hang" else 60).make(1)) as envs:
        steps = play(envs)
        assert (len(steps), steps[-1].truncated[0], envs.lost(ROW)[0], envs.faults()[kind]) == (3, True, True, 1)
        assert (len(play(envs)), envs.lost(ROW)[0]) == (15, False)


def test_an_engine_that_keeps_dying_is_reported_with_its_last_words(lab):
    lab.order(fault="die", at=0, always=True)
    with (
        closing(task(retries=1).make(1)) as envs,
        pytest.raises(RlfbError, match=r"failed 2 times in a row in env.scenario=sparse .*the map is broken"),
    ):
        play(envs)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.python=null", "needs DeepMind Lab, which this Python cannot import .* Build its wheel"),
        ("env.python=/no/python", "not a Python interpreter. Build its wheel"),
        ("env.scenario=spares", "Did you mean sparse"),
        ("env.scenario=verysparse", "dmlab_min_goal_distance.patch"),
        ("env.scenario=tests/without_debug_observations", "needs a level with the debug observations"),
    ],
)
def test_what_the_engine_lacks_is_found_before_the_run(lab, overrides, message):
    with pytest.raises(ConfigError, match=message):
        bare.checked(f"env=dmlab env.python={PYTHON} {overrides}")


def test_windows_is_refused_before_anything_starts(monkeypatch):
    monkeypatch.setattr("rlfb.envs.hosted.settings.sys", SimpleNamespace(platform="win32"))
    assert ["Use WSL" in problem for problem in settings().mismatches(None, "env")] == [True]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"maze_size": 10}, "must be odd"),
        ({"scenario": "dense1", "room_count": 2}, "is not a maze"),
        ({"scenario": "dense2", "episode_seconds": 90}, "always ends after 60"),
        ({"options": {"mixerSeed": 1}}, "set by rlfb"),
    ],
)
def test_settings_that_the_engine_would_ignore_or_die_of_are_refused(values, message):
    assert [message in problem for problem in settings(**values).conflicts("env")] == [True]


def test_a_strangers_run_cannot_name_a_script_or_a_console_command():
    assert not settings(scenario="contributed/dmlab30/rooms_watermaze").trusted_keys()
    for level in "/tmp/level", "../level", "level.lua":
        assert settings(scenario=level, options={"appendCommand": "+exec x"}).trusted_keys() == ["options", "scenario"]


def test_a_run_gets_over_a_crash(lab, tmp_path):
    lab.order(fault="die", at=8)
    result = train(
        tmp_path / "run",
        f"env=dmlab env.python={PYTHON} env.scenario=noreward env.episode_seconds=1 env.frame_size=[16,16] "
        "reward=grid_oracle n_envs=1 algo.n_steps=32 algo.batch_size=32 total_timesteps=32 eval.n_envs=1",
    )
    assert result.env_backend == "deepmind_lab" and result.final["coverage"] > 1
    assert max(metrics(tmp_path / "run", "faults/crashes").values()) == 1
