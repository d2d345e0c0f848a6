"""A small image task for the benchmarks: `env.id=reach:Reach-v0`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

CELLS, PIXELS_PER_CELL = 7, 3


class Reach(gymnasium.Env):
    """Walk a red square to a green one; each step costs their distance.

    With `split`, the observation is a Dict: the picture shows only the goal, and the position comes as numbers.
    """

    def __init__(self, split: bool = False) -> None:
        picture = spaces.Box(0, 255, (CELLS * PIXELS_PER_CELL, CELLS * PIXELS_PER_CELL, 3), np.uint8)
        self.observation_space = spaces.Dict(picture=picture, position=spaces.Box(0, CELLS, (2,))) if split else picture
        self.action_space, self.split = spaces.MultiDiscrete([3, 3]), split

    def _observe(self) -> Any:
        cells = np.zeros((CELLS, CELLS, 3), np.uint8)
        cells[*self.position, 0], cells[*self.goal, 1] = 255 * (not self.split), 255
        picture = cells.repeat(PIXELS_PER_CELL, axis=0).repeat(PIXELS_PER_CELL, axis=1)
        return {"picture": picture, "position": self.position.astype(np.float32)} if self.split else picture

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.integers(CELLS, size=(2, 2))
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.position = np.clip(self.position + action - 1, 0, CELLS - 1)
        return self._observe(), -float(np.abs(self.position - self.goal).sum()), False, False, {}


gymnasium.register("Reach-v0", "reach:Reach", max_episode_steps=30)
