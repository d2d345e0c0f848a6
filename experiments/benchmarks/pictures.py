"""Image tasks that cost next to nothing to step, so that a benchmark times the learner: `pictures:Frames-v0`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Corners(gymnasium.Env):
    """One quarter of the picture is bright, and naming it earns 1."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.observation_space, self.action_space = spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(4)
        self._pictures = np.random.default_rng(0).integers(100, size=(4, *shape), dtype=np.uint8)
        planes = self._pictures if shape[0] < shape[2] else self._pictures.transpose(0, 3, 1, 2)
        side = shape[1] // 2
        for corner, (row, column) in enumerate(np.ndindex(2, 2)):
            planes[corner, :, row * side : (row + 1) * side, column * side : (column + 1) * side] += 150

    def _show(self) -> np.ndarray:
        self._corner = self.np_random.integers(4)
        return self._pictures[self._corner].copy()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = float(action == self._corner)
        return self._show(), reward, False, False, {}


gymnasium.register("Frames-v0", "pictures:Corners", max_episode_steps=50, kwargs={"shape": (4, 84, 84)})
gymnasium.register("Colour-v0", "pictures:Corners", max_episode_steps=50, kwargs={"shape": (64, 64, 3)})
