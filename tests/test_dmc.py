import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import FEW_LABELS, SMALL_OFF_POLICY, train

from rlfb import ConfigError, registry

pytest.importorskip("dm_control")
ONE = np.array([0])


def task(name, **settings):
    return registry.build("env", {"name": "dmc", "id": name, **settings})


@pytest.mark.skipif(not find_spec("triton"), reason="only torch's CUDA build has Triton")
@pytest.mark.parametrize("env", [{"name": "dmc", "id": "cartpole-balance"}, {"name": "gym", "id": "Hopper-v5"}])
def test_triton_can_be_imported_after_drawing(env):
    script = f"""
import contextlib, numpy, rlfb.registry
envs, first = rlfb.registry.build("env", {env}).make(1, render=True), numpy.array([0])
envs.reset(first, first)
with contextlib.suppress(Exception):  # without EGL
    envs.render(0)
import triton
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_steps_are_the_suites_own_and_the_limit_is_no_termination():
    walker = task("walker-walk", action_repeat=2, max_episode_steps=3)
    from dm_control import suite

    envs, reference, action = walker.make(1), suite.load("walker", "walk"), np.full((1, 6), 0.5, np.float32)
    envs.reset(ONE, ONE)
    reference.task.random.seed(np.random.default_rng(0).integers(2**32))
    reference.reset()
    for t in range(3):
        step, theirs = envs.step(ONE, action), [reference.step(action[0]) for _ in range(2)]
        assert (step.terminated[0], step.truncated[0]) == (False, t == 2)
        assert step.reward[0] == pytest.approx(theirs[0].reward + theirs[1].reward)
        np.testing.assert_allclose(step.obs[0], np.hstack(list(theirs[1].observation.values())), rtol=1e-6)
    assert (walker.fps, task("cartpole-swingup", action_repeat=8).max_episode_steps) == (20, 125)


def test_an_episodes_seed_alone_decides_its_start():
    envs = task("reacher-easy").make(2)
    first = envs.reset(np.arange(2), np.array([5, 6]))
    assert (first[0] != first[1]).any()
    np.testing.assert_array_equal(envs.reset(np.arange(2), np.array([6, 5])), first[::-1])


def test_it_trains_from_preferences(tmp_path):
    overrides = f"env.max_episode_steps=20 reward=preference {FEW_LABELS} {SMALL_OFF_POLICY} total_timesteps=200"
    result = train(tmp_path, f"env=dmc env.id=cartpole-swingup n_envs=2 {overrides} reward.min_updates=0")
    assert (result.algo, result.env_backend, result.labels["answered"]) == ("sac", "dm_control", 12)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [("walker_walk", {}, "Did you mean walker-walk"), ("walker-walk", {"camera": 9}, "cameras are 0 to 1")],
)
def test_bad_settings_are_refused(name, settings, message):
    with pytest.raises(ConfigError, match=message):
        task(name, **settings)
