import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import metrics, train, wait_until

import rlfb
from rlfb import registry
from rlfb.envs.doom import engine, watchdog
from rlfb.training.launch import resolve

vizdoom = pytest.importorskip("vizdoom")
ROW, FORWARD, LEFT, RIGHT = np.array([0]), 1, 2, 3


def maze(**values):
    return closing(registry.build("env", {"name": "doom_mywayhome", **values}).make(1))


def engines(pid=None):
    return [child for child in psutil.Process(pid).children() if child.name() == "vizdoom"]


def game_of(envs):
    return envs.envs[0].unwrapped._engine._game


def shared_memory(instance_id):
    return list(Path("/dev/shm").glob(f"ViZDoom*{instance_id}"))


def heading(envs):
    return game_of(envs).get_game_variable(vizdoom.GameVariable.ANGLE)


def test_the_seed_alone_decides_an_episode():
    actions, episodes = np.random.default_rng(0).integers(4, size=(30, 1)), []
    with maze(noisy_tv="noise_action") as envs:
        for seed in (1, 2, 1):
            first = envs.reset(ROW, np.array([seed]))
            episodes.append(np.concatenate([first, *(envs.step(ROW, action).obs for action in actions)]))
        assert envs.sense("camera", ROW).shape == (1, 120, 160, 3)
    assert np.array_equal(episodes[0], episodes[2]) and not np.array_equal(episodes[0], episodes[1])


@pytest.mark.parametrize(
    ("scenario", "place", "degrees"), [("sparse", [240, -176], 2), ("very_sparse", [544, -672], 180)]
)
def test_the_sparse_mazes_start_where_the_published_ones_do(scenario, place, degrees):
    with maze(scenario=scenario) as envs:
        for seed in range(4):
            envs.reset(ROW, np.array([seed]))
            assert envs.sense("position", ROW).tolist() == [place]
            assert abs(heading(envs) - degrees) <= 4.01
        for action, sign in ((LEFT, 1), (RIGHT, -1)):
            before = heading(envs)
            envs.step(ROW, np.array([action]))
            assert sign * np.sin(np.radians(heading(envs) - before)) > 0


@pytest.mark.parametrize("scenario", ["dense", "no_reward"])
def test_the_goal_pays_and_ends_the_episode_unless_there_is_no_reward(scenario):
    with maze(scenario=scenario, max_episode_steps=12) as envs:
        envs.reset(ROW, np.array([0]))
        game_of(envs).send_game_command("warp 1040 -200")
        game_of(envs).make_action([0, 0, 0, heading(envs) - 270])
        steps = [envs.step(ROW, np.array([FORWARD]))]
        while not (steps[-1].terminated or steps[-1].truncated):
            steps.append(envs.step(ROW, np.array([FORWARD])))
        rewards, measured = np.ravel([step.reward for step in steps]), envs.metrics(0)
    if scenario == "dense":
        assert steps[-1].terminated and measured["success_rate"] == 1
        np.testing.assert_allclose(rewards, [-0.0004] * (len(steps) - 1) + [0.9996], atol=1e-6)
    else:
        assert (len(steps), steps[-1].terminated, rewards.any()) == (12, False, False)
        assert measured == {"coverage": 9}, "the start, and cells -7 to -14 along y"


def test_an_engine_that_dies_is_restarted_and_one_that_keeps_dying_is_reported(monkeypatch):
    with maze() as envs:
        first = envs.reset(ROW, np.array([3]))
        engines()[0].kill()
        assert envs.step(ROW, np.array([FORWARD])).truncated and envs.lost(ROW)
        assert np.array_equal(envs.reset(ROW, np.array([3])), first)
        envs.step(ROW, np.array([FORWARD]))
        assert (envs.lost(ROW), envs.faults()) == (False, {"hangs": 0, "crashes": 1})

        def fail(self):
            raise vizdoom.ViZDoomErrorException("out of memory")

        monkeypatch.setattr(engine.Engine, "_start", fail)
        engines()[0].kill()
        with pytest.raises(rlfb.RlfbError, match="4 times in a row: out of memory"):
            envs.reset(ROW, np.array([3]))
    assert not engines()


def test_an_engine_that_hangs_is_killed_in_a_step_and_at_the_end(monkeypatch):
    monkeypatch.setattr(watchdog, "SECONDS_BETWEEN_LOOKS", 0.02)
    with maze(step_timeout=0.1) as envs:
        first = envs.reset(ROW, np.array([3]))
        shared = shared_memory(game_of(envs).get_instance_id())
        engines()[0].suspend()
        step = envs.step(ROW, np.array([FORWARD]))
        assert step.truncated and envs.lost(ROW) and np.array_equal(step.obs, first) and not engines()
        assert np.array_equal(envs.reset(ROW, np.array([3])), first) and envs.faults() == {"hangs": 1, "crashes": 0}
        shared += shared_memory(game_of(envs).get_instance_id())
        engines()[0].suspend()
    assert not engines() and len(shared) == 6 and not any(path.exists() for path in shared)


def test_each_call_has_its_own_time_limit(monkeypatch):
    monkeypatch.setattr(watchdog, "SECONDS_BETWEEN_LOOKS", 0.001)
    released = []
    dog = watchdog.Watchdog(lambda: released.append(True))
    dog.call = patient = watchdog.Call(100)
    wait_until(lambda: patient.seconds_left < 99.99)
    assert not released
    dog.call = watchdog.Call(0.01)
    assert wait_until(lambda: released) and dog.call.is_overdue and not patient.is_overdue
    dog.end()


def test_engines_outlast_ctrl_c_and_sigterm_but_not_a_killed_run(tmp_path):
    script = """if True:
        import signal, sys
        from rlfb.envs.doom import engine
        signal.signal(signal.SIGINT, lambda *_: None)
        with engine.Engine().playing(600) as game:
            print(game.get_instance_id(), flush=True)
            input()
            print(game.make_action([0, 0, 0, 0], 10), flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment, **pipes) as run:
        shared = shared_memory(run.stdout.readline().strip())
        children = psutil.Process(run.pid).children()
        os.killpg(run.pid, signal.SIGINT)
        for child in children:
            child.terminate()  # as a scheduler does
        print(file=run.stdin, flush=True)
        assert float(run.stdout.readline()) == pytest.approx(-0.001)
        run.kill()
    assert (len(shared), len(children)) == (3, 2)
    wait_until(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children), 20)
    assert not any(path.exists() for path in shared) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "scenario", "gamma"),
    [
        ("reward=episodic_curiosity", "no_reward", 0.97),
        ("reward=mix reward.weights={env:1,icm:0.1}", "dense", 0.99),
        ("reward=preference reward.teacher=human env.scenario=no_reward", "no_reward", 0.97),
    ],
)
def test_the_reward_chooses_the_scenario_unless_the_user_does(overrides, scenario, gamma):
    config = resolve(["env=doom_mywayhome", *overrides.split()]).config
    assert (config.env["scenario"], config.algo["gamma"]) == (scenario, gamma)


def test_curiosity_in_the_maze_without_reward(tmp_path):
    small = "n_envs=2 algo.n_steps=16 total_timesteps=96 env.max_episode_steps=16 eval.n_envs=2 reward.warmup_steps=32"
    result = train(tmp_path, f"env=doom_mywayhome reward=episodic_curiosity {small}")
    assert (result.headline, result.final["true_return"]) == ("coverage", None)
    assert result.final["coverage"] > 1 and metrics(tmp_path, "rollout/training_return")[96]
    assert not engines()
