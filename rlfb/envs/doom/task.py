"""`env=doom_mywayhome`."""

from importlib.util import find_spec
from typing import Annotated, Any

import gymnasium
from gymnasium.wrappers import TimeLimit
from pydantic import Field, PositiveFloat, PositiveInt

from rlfb.envs.doom.maze import TICS_PER_SECOND, Maze, Scenario, walls
from rlfb.envs.gym import GymTask
from rlfb.envs.hosted.batch import EngineEnvs
from rlfb.envs.hosted.settings import Patience
from rlfb.envs.noisy_tv import TVSettings
from rlfb.envs.wrappers import Shrunk
from rlfb.errors import ConfigError


class DoomSettings(Patience, TVSettings):
    scenario: Scenario
    frame_size: tuple[Annotated[int, Field(ge=8, le=120)], Annotated[int, Field(ge=8, le=160)]]
    frame_skip: PositiveInt
    max_episode_steps: PositiveInt
    cell_size: PositiveFloat


class DoomEnvs(EngineEnvs):
    def trace(self, row: int) -> dict[str, Any]:
        return {**(super().trace(row) or {}), "walls": walls()}


class MyWayHome(GymTask):
    backend = "vizdoom"
    batch = DoomEnvs

    def __init__(self, settings: DoomSettings) -> None:
        if not find_spec("vizdoom"):
            raise ConfigError("env=doom_mywayhome needs ViZDoom: pip install 'vizdoom>=1.3', or rlfb's extra `doom`.")
        self._settings, has_goal = settings, settings.scenario != "no_reward"
        super().__init__(self._make_maze, has_goal, settings.cell_size)
        self.max_episode_steps, self.fps = settings.max_episode_steps, TICS_PER_SECOND / settings.frame_skip
        if has_goal:
            self.headline = "success_rate"

    def _make_maze(self, render: bool) -> gymnasium.Env:
        settings = self._settings
        env = TimeLimit(Maze(settings.scenario, settings.frame_skip, settings), settings.max_episode_steps)
        return Shrunk(settings.with_tv(env), settings.frame_size)
