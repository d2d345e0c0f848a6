from contextlib import closing

import gymnasium
import mujoco
import numpy as np
import pytest
from helpers import train

from rlfb import registry
from rlfb.envs.ant import drawing, floor, roaming
from rlfb.protocols import CAMERA, POSITION

ROW = np.arange(1)


def ant(**values):
    return registry.build("env", {"name": "ant", **values}).make(1).envs[0]


def torques(n_steps, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (n_steps, 8)).astype(np.float32)


def test_it_moves_as_gymnasiums_ant_and_looking_changes_nothing():
    ours = ant(scenario="forward", start_within=0)
    theirs = gymnasium.make("Ant-v5", include_cfrc_ext_in_observation=False)
    assert np.array_equal(ours.reset(seed=1)[0], theirs.reset(seed=1)[0]) and ours.observation_space.shape == (27,)
    for action in torques(500):
        ours.camera()
        (obs, reward, ended, _, _), expected = ours.step(action), theirs.step(action)
        assert np.array_equal(obs, expected[0]) and (reward, ended) == (expected[1] + ended, expected[2])
        if ended:
            return
    pytest.fail("it never fell")


def test_the_seed_decides_the_start_and_the_floor():
    env = ant()
    starts = np.array([env.reset(seed=seed)[1]["position"] for seed in range(100)])
    assert np.abs(starts).max() <= 100.1 and (np.ptp(starts, axis=0) > 180).all()
    seen = []
    for seed in 1, 2, 1:
        env.reset(seed=seed)
        seen.append(env.camera())
    assert (seen[0] == seen[2]).all() and (seen[0] != seen[1]).mean() > 0.9


@pytest.mark.parametrize(
    ("mode", "in_one", "is_same"), [("tiled", True, False), ("single", False, False), ("fixed", False, True)]
)
def test_floors(mode, in_one, is_same):
    first, second = (floor.layout(mode, np.random.default_rng(seed)) for seed in (0, 1))
    assert (len(np.unique(first)) > 1, (first == second).all()) == (in_one, is_same)


def test_without_reward_an_episode_lasts_its_limit_and_nothing_is_drawn(monkeypatch):
    monkeypatch.setattr(roaming, "draw", None)
    env = ant(max_episode_steps=20)
    env.reset(seed=0)
    steps = [env.step(np.zeros(8, np.float32))[1:4] for _ in range(20)]
    assert steps == [(0, False, False)] * 19 + [(0, False, True)]


def test_the_head_camera_points_as_published():
    published = np.empty(9)
    mujoco.mju_quat2Mat(published, np.array([0.61872185, 0.34232043, -0.34232043, -0.61872185]))
    assert np.allclose(published.reshape(3, 3), roaming.HEAD_AXES, atol=1e-4)


@pytest.mark.parametrize("view", ["head", "tracking"])
def test_each_pixel_shows_what_mujocos_own_ray_hits(view, monkeypatch):
    # Picture n is plain (0, n, 0), and the sky is blue, so that a pixel says what it shows.
    plain = np.zeros_like(floor.atlas())
    plain[:, : floor.SKY, 1] = np.arange(floor.N_PICTURES).repeat(floor.SIDES[0])[:, None]
    plain[:, floor.SKY :, 2] = 255
    monkeypatch.setattr(drawing, "atlas", lambda: plain)
    env, matches, skin = ant(start_within=20), [], 0
    model, data, geom = env.unwrapped.model, env.unwrapped.data, np.zeros(1, np.int32)
    model.geom_size[0, :2] = 0  # an endless floor
    env.reset(seed=0)
    if view == "head":  # it sees out of the torso and the hips that it is inside
        model.geom_group[np.linalg.norm(data.geom_xpos - data.body("torso").xpos, axis=1) < 0.2] = 1
    for actions in torques(60).reshape(10, 6, 8):
        for action in actions:
            env.step(action)
        image, frame = env.render(view), data.body("torso") if view == "head" else data.camera("track")
        axes = frame.xmat.reshape(3, 3) @ (roaming.HEAD_AXES if view == "head" else np.eye(3))
        for row in range(3, 240, 12):
            for column in range(3, 320, 12):
                ray = axes @ [(column - 159.5) / 120, (119.5 - row) / 120, -1 / np.tan(np.pi / 8)]
                far = mujoco.mj_ray(model, data, frame.xpos, ray, np.uint8([1, 0, 0, 0, 0, 0]), 1, -1, geom)
                red, green, blue = image[row, column]
                x, y = (frame.xpos + far * ray)[:2] // floor.TILE_METRES % floor.N_TILES
                is_floor = (red, green, blue) == (0, env.layout[int(y), int(x)], 0)
                is_sky = geom[0] < 0 or far / np.tan(np.pi / 8) > 1000  # the horizon is 1 km away
                matches.append(blue == 255 if is_sky else red > 0 if geom[0] else is_floor)
                skin += geom[0] > 0
    assert np.mean(matches) > 0.999 and skin > 50


def test_the_floors_pictures_differ_clearly():
    pictures = np.array([floor.picture(number)[::5, ::5].ravel() for number in range(floor.N_PICTURES)], float)
    assert min(np.abs(pictures[:i] - pictures[i]).mean(axis=1).min() for i in range(1, len(pictures))) > 20


def test_rewards_and_people_get_their_pictures():
    task = registry.build("env", {"name": "ant", "camera_size": [30, 40]})
    with closing(task.make(1, render=True)) as envs:
        envs.reset(ROW, ROW)
        assert task.camera_space.contains(envs.sense(CAMERA, ROW)[0]) and envs.sense(POSITION, ROW).shape == (1, 2)
        both, tracking, head = (envs.render_view(0, view) for view in task.views)
        assert (both == np.hstack([tracking, head])).all() and (both == envs.render(0)).all()


def test_a_run_is_scored_by_coverage(tmp_path):
    result = train(
        tmp_path, "env=ant env.max_episode_steps=10 reward=grid_oracle n_envs=1 algo.n_steps=32 total_timesteps=32"
    )
    assert (result.algo, result.final["true_return"]) == ("ppo", None) and result.final["coverage"] >= 1
