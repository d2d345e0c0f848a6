"""`env=dmc`: the DeepMind Control Suite, with its observations joined into one vector."""

import logging
import os
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from pydantic import NonNegativeInt, PositiveInt

from rlfb.data.video import has_display
from rlfb.envs.gym import GymSettings, GymTask, task_of
from rlfb.envs.mujoco import before_opengl, draw_cheaply
from rlfb.errors import ConfigError, suggest

EPISODE_STEPS = 1000
PICTURE = {"height": 240, "width": 320}


class DMCSettings(GymSettings):
    action_repeat: PositiveInt
    camera: NonNegativeInt


class ControlEnv(gymnasium.Env):
    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"]}  # type: ignore[misc]

    def __init__(self, env: Any, action_repeat: int, camera: int, render_mode: str | None) -> None:
        self._env, self._action_repeat, self._camera, self.render_mode = env, action_repeat, camera, render_mode
        self.metadata = self.metadata | {"render_fps": 1 / (env.control_timestep() * action_repeat)}  # type: ignore[misc]
        size, actions = sum(int(np.prod(part.shape)) for part in env.observation_spec().values()), env.action_spec()
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,))
        low, high = (np.broadcast_to(x, actions.shape).astype(np.float32) for x in (actions.minimum, actions.maximum))
        self.action_space = spaces.Box(low, high)
        if camera >= env.physics.model.ncam:
            raise ConfigError(f"env.camera={camera}, but this task's cameras are 0 to {env.physics.model.ncam - 1}.")
        if render_mode and not has_display():
            draw_cheaply(env.physics.model)

    @staticmethod
    def _observe(outcome: Any) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in outcome.observation.values()], dtype=np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return self._observe(self._env.reset()), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = 0.0
        for _ in range(self._action_repeat):
            outcome = self._env.step(action)
            reward += float(outcome.reward)
            if outcome.last():
                break
        terminated = outcome.last() and outcome.discount == 0
        return self._observe(outcome), reward, terminated, outcome.last() and not terminated, {}

    def render(self) -> Any:
        return self._env.physics.render(**PICTURE, camera_id=self._camera)

    def close(self) -> None:
        self._env.physics.free()


def _make(suite: Any, settings: DMCSettings, render: bool) -> gymnasium.Env:
    def make(**_: Any) -> gymnasium.Env:
        # The time limit is Gymnasium's alone, so that it can be raised too. Some tasks draw their model at random.
        options = {"time_limit": float("inf"), "random": 0} | settings.kwargs
        env = suite.load(*settings.id.split("-"), task_kwargs=options)
        return ControlEnv(env, settings.action_repeat, settings.camera, "rgb_array" if render else None)

    limit = settings.max_episode_steps or max(EPISODE_STEPS // settings.action_repeat, 1)
    return settings.wrap(gymnasium.make(EnvSpec(settings.id, make, max_episode_steps=limit), disable_env_checker=True))


def _import_suite() -> Any:
    """dm_control chooses how to draw when it is imported. Without a screen that is EGL, or else not at all."""
    before_opengl()
    if not has_display() and "MUJOCO_GL" not in os.environ:
        os.environ["MUJOCO_GL"] = "egl"
        with suppress(Exception):  # each way in which EGL can be missing has an error of its own
            return import_module("dm_control.suite")
        os.environ["MUJOCO_GL"] = "disable"
    return import_module("dm_control.suite")


def _quieten_absl() -> None:
    """It would add a handler that repeats rlfb's warnings, and lists deprecations in the suite's own model files."""
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: not record.name.startswith("rlfb") and "deprecated" not in record.getMessage())
    logging.basicConfig(handlers=[handler])


def dmc_task(settings: DMCSettings) -> GymTask:
    if not find_spec("dm_control"):
        raise ConfigError(
            "env=dmc needs dm_control: install rlfb's extra `dmc`, then pip install --no-deps dm_control."
        )
    _quieten_absl()
    suite = _import_suite()
    names = [f"{domain}-{task}" for domain, task in suite.ALL_TASKS]
    if settings.id not in names:
        raise ConfigError(f"env.id={settings.id} is not a DeepMind Control task. {suggest(settings.id, names)}")
    task = task_of(settings, lambda render: _make(suite, settings, render))
    task.backend = "dm_control"
    return task
