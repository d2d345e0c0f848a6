"""`env=dmlab`."""

import math
from typing import Any

import gymnasium
import numpy as np

from rlfb.data.spaces import Obs
from rlfb.envs.dmlab.level import Level
from rlfb.envs.dmlab.published import FRAMES_PER_SECOND
from rlfb.envs.dmlab.settings import DMLabSettings
from rlfb.envs.gym import GymTask
from rlfb.envs.hosted.batch import EngineEnvs
from rlfb.envs.wrappers import Shrunk
from rlfb.protocols import Step


class Levels(EngineEnvs):
    """The engines work side by side."""

    def _levels(self, rows: np.ndarray) -> list[Any]:
        return [self.envs[row].unwrapped for row in rows]

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Obs:
        for level, seed in zip(self._levels(rows), seeds.tolist(), strict=True):
            level.begin_reset(seed)
        return super().reset(rows, seeds)

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        for level, action in zip(self._levels(rows), actions.tolist(), strict=True):
            level.begin_step(action)
        return super().step(rows, actions)


class DMLab(GymTask):
    backend = "deepmind_lab"
    batch = Levels

    def __init__(self, settings: DMLabSettings) -> None:
        self._settings, scenario = settings, settings.chosen
        super().__init__(self._make_level, scenario.has_reward, settings.cell_size)
        self.fps = FRAMES_PER_SECOND / settings.frame_skip
        self.max_episode_steps = scenario.seconds and math.ceil(
            scenario.seconds * FRAMES_PER_SECOND / settings.frame_skip
        )

    def _make_level(self, render: bool) -> gymnasium.Env:
        return Shrunk(self._settings.with_tv(Level(self._settings)), self._settings.frame_size)
