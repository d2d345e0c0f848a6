"""`env=ant`."""

from importlib.util import find_spec
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from rlfb.envs.ant.floor import Floor
from rlfb.envs.ant.roaming import VIEWS, Roaming
from rlfb.envs.gym import GymEnvs, GymTask
from rlfb.envs.mujoco import make_mujoco
from rlfb.errors import ConfigError
from rlfb.registry import Settings

Side = Annotated[int, Field(ge=8, le=1024)]


class AntSettings(Settings):
    scenario: Literal["no_reward", "forward"]
    floor: Floor
    start_within: Annotated[float, Field(ge=0, le=10000)]
    camera_size: tuple[Side, Side]
    max_episode_steps: PositiveInt
    cell_size: PositiveFloat


class AntEnvs(GymEnvs):
    def render_view(self, row: int, view: str) -> np.ndarray:
        ant: Any = self.envs[row]
        return ant.render(view)


class Ant(GymTask):
    backend = "mujoco"
    batch = AntEnvs
    views = VIEWS

    def __init__(self, settings: AntSettings) -> None:
        if not (find_spec("mujoco") and find_spec("imageio")):
            raise ConfigError("env=ant needs MuJoCo: pip install 'gymnasium[mujoco]', or rlfb's extra `mujoco`.")
        self._settings, self._has_reward = settings, settings.scenario != "no_reward"
        super().__init__(self._make_ant, self._has_reward, settings.cell_size)

    def _make_ant(self, render: bool) -> gymnasium.Env:
        settings = self._settings
        env = make_mujoco("Ant-v5", max_episode_steps=settings.max_episode_steps, include_cfrc_ext_in_observation=False)
        return Roaming(env, settings.floor, settings.start_within, settings.camera_size, self._has_reward)
