import math

import bare
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import NAVIGATION, resume, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb.envs.navigation.gym_view import NavigationEnv
from rlfb.envs.navigation.measures import measure
from rlfb.registry import build

EMPTY = {"robot_pose": [0, 0, 0], "goal": [3, 4], "person": [-3, -4], "boxes": []}


def room(settings=(), **scene):
    env = NavigationEnv(**dict(settings))
    return env, env.reset(options=EMPTY | scene)[0]


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_it_passes_gymnasiums_checker():
    check_env(gymnasium.make("rlfb/Navigation-v0", render_mode="rgb_array").unwrapped)


def test_observations_match_the_golden_scenes(navigation_data):
    golden = dict(np.load(navigation_data / "golden_reward.npz"))
    for i, inputs in enumerate(golden["inputs"]):
        _, obs = room(**{key: golden[key][i] for key in EMPTY})
        np.testing.assert_allclose(obs["task_obs"][:4], inputs[:4], atol=1e-5)
        np.testing.assert_allclose(obs["scan"], inputs[6:66], atol=1e-5)


def test_the_scan_runs_from_behind_over_the_right_to_the_left():
    _, obs = room(robot_pose=[0, 0, math.pi / 2], person=[-1, 0], boxes=[[2.5, 0, 0.5, 0.5]])
    metres = obs["scan"] * 5.95 + 0.05
    np.testing.assert_allclose(metres[[0, 15, 30, 45]], [5.4, 2, 5.4, 0.85], atol=1e-5)
    np.testing.assert_allclose(obs["task_obs"], [5, -math.atan2(3, 4), 1, math.pi / 2, 0, 0], atol=1e-6)


@given(st.integers(0, 2**32 - 1))
def test_scenes_keep_their_distances(seed):
    envs = build("env", {"name": "navigation"}).make(1)
    envs.reset(np.array([0]), np.array([seed]))
    start, goal, person, boxes = envs.tracks[0, 0, :2], envs.goals[0], envs.persons[0], envs.boxes[0]
    assert 0.5 < np.hypot(*start) < 3 and (goal == -start).all()
    assert math.dist(person, goal) >= 1 and math.dist(person, start) > 0.326
    for i, box in enumerate(boxes):
        sizes, ends, human, others = ([0.4, 0.8], 1.5, 1.446, 1) if i < 4 else ([0.15, 0.15], 0.85, 0.75, 0.675)
        assert sorted(box[2:]) == sizes and abs(box[0]) < 3.9
        assert min(math.dist(box[:2], start), math.dist(box[:2], goal)) >= ends
        assert math.dist(box[:2], person) >= human
        assert all(math.dist(box[:2], other[:2]) >= others for other in boxes[:i])


@pytest.mark.parametrize(
    ("settings", "action", "speed", "yaw_rate"),
    [
        ({}, [2, 0], 0.57, 0),
        ({"max_wheel_speed": 2}, [2, 0], 1, 0),
        ({}, [0.2, 1], 0.2, -1),
        ({"positive_turns_right": False}, [0.2, 1], 0.2, 1),
        ({}, [0.57, 2], 0.455, -1),  # the left wheel is at its limit already
        ({}, [-1, -9], 0, 3.14),
    ],
)
def test_the_robot_follows_the_arc_that_its_wheels_allow(settings, action, speed, yaw_rate):
    env, _ = room(settings)
    np.testing.assert_allclose(env.step(action)[0]["task_obs"][4:], [speed, yaw_rate], atol=1e-6)
    angle = 0.2 * yaw_rate
    end = speed / yaw_rate * np.array([math.sin(angle), 1 - math.cos(angle)]) if yaw_rate else [0.2 * speed, 0]
    np.testing.assert_allclose(env.envs.track(0)[-1, :3], [*end, angle], atol=1e-9)


def test_standing_costs_from_the_seventh_step_and_a_timeout_truncates():
    env, _ = room({"max_episode_steps": 8})
    for _ in range(2):  # cells are forgotten at a reset
        steps = [env.step([0, 0]) for _ in range(8)]
        np.testing.assert_allclose([step[1] for step in steps], [-0.001] * 6 + [-2.001, -3.001])
        assert steps[-1][2:4] == (False, True) and steps[-1][4]["max_episode_steps_reached"]
        env.reset(options=EMPTY)


def test_the_largest_jerk_costs_its_whole_weight_but_not_on_the_first_two_steps():
    env, _ = room()
    rewards = [env.step(action)[1] for action in ([1, 3.14], [0, -3.14], [1, 3.14])]
    np.testing.assert_allclose(rewards, [-0.001, -0.001, -0.0015])


@pytest.mark.parametrize(
    ("scene", "reward"),
    [
        ({"goal": [0.45, 0]}, 20),
        ({"person": [0.42, 0]}, -10),
        ({"boxes": [[0.77, 0, 0.5, 0.5]]}, -10),
        ({"robot_pose": [3.63, 0, 0]}, -10),
        ({"goal": [0.45, 0], "person": [0.42, 0]}, 10),
    ],
)
def test_the_goal_and_collisions_end_an_episode_and_its_last_step_counts(scene, reward):
    _, got, terminated, truncated, info = room(**scene)[0].step([0.5, 0])
    assert (got, terminated, truncated) == (pytest.approx(reward - 0.001), True, False)
    assert (info["path_length"], info["spl"], info["bumped"]) == (pytest.approx(0.1), reward > 0, reward < 20)


def test_the_measures_of_a_path_worked_out_by_hand():
    poses = [[0, 0, 3], [0, 3, -3], [4, 3, -3], [4, 0, -2]]
    track = np.column_stack([poses, np.zeros(4), [0, 1, -0.05, -1]])
    assert measure(track, np.array([4, 0]), np.array([4, 5]), np.array([True, False, False]), 0.2) == pytest.approx(
        {"success_rate": 1, "collision_rate": 0, "timeout_rate": 0, "spl": 0.4, "min_dist_human": 2, "length": 10}
        | {"time": 0.6, "steps": 3, "speed_average": 10 / 0.6, "area_under_path": 12, "turning_points": 1}
        | {"angle_accumulation": 2 * math.pi - 6 + 1}
    )


@pytest.mark.parametrize(
    ("scene", "message"),
    [({"gaol": [0, 0]}, "Did you mean goal"), ({"goal": [9, 0]}, "outside"), ({"boxes": [1, 2]}, "shape")],
)
def test_a_bad_scene_is_refused(scene, message):
    with pytest.raises(rlfb.RlfbError, match=message):
        room(**scene)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    job = f"{NAVIGATION.replace('experiment', 'env')} algo=td3 algo.n_steps=3"
    bare.train(tmp_path / "whole", f"{job} total_timesteps=800")
    bare.train(tmp_path / "broken", f"{job} total_timesteps=400")
    resume(tmp_path / "broken", "total_timesteps=800")
    assert same_weights(weights(tmp_path / "whole"), weights(tmp_path / "broken"))


def test_the_defaults_learn_to_reach_the_goal(tmp_path):
    short = "total_timesteps=48000 eval.n_episodes=100 video.n_episodes=1 video.max_steps=60"
    result = train(tmp_path, f"experiment=navigation {short}")
    assert result.initial["success_rate"] < 0.2 and result.final["success_rate"] > 0.7
    assert len((tmp_path / "episodes.csv").read_text().splitlines()) == 101
    assert (tmp_path / "videos" / "after.mp4").stat().st_size > 5000
