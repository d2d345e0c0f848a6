"""What the real game and the voxel world have in common."""

from typing import Annotated

import numpy as np
from gymnasium import spaces
from pydantic import Field, PositiveInt

from rlfb.registry import Settings

Side = Annotated[int, Field(ge=16, le=1024)]
TICKS_PER_SECOND = 20


class MinecraftSettings(Settings):
    max_episode_steps: PositiveInt
    resolution: Side

    def observation_space(self) -> spaces.Dict:
        return spaces.Dict({"pov": spaces.Box(0, 255, (self.resolution, self.resolution, 3), np.uint8)})
