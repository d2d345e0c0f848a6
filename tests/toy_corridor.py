"""Rows of cells, for the rewards that explore."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """One of four actions leads on, and the others lead back. Only the far end pays, and it ends nothing.

    Each cell shows its own random numbers or picture.
    """

    action_space, moves = spaces.Discrete(4), (-1, -1, 1, -1)

    def __init__(self, length=12, shape=(8,)):
        rng = np.random.default_rng(0)
        if len(shape) == 1:
            self.observation_space = spaces.Box(-1, 1, shape)
            self.sights = rng.uniform(-1, 1, (length, *shape)).astype(np.float32)
        else:
            self.observation_space = spaces.Box(0, 255, shape, np.uint8)
            self.sights = rng.integers(256, size=(length, *shape), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.has_arrived = 0, False
        return self.sights[0], {"position": (0, 0)}

    def step(self, action):
        self.cell = min(max(self.cell + self.moves[action], 0), len(self.sights) - 1)
        is_there = self.cell == len(self.sights) - 1
        self.has_arrived |= is_there
        info = {"position": (self.cell, 0), "is_success": self.has_arrived}
        return self.sights[self.cell], float(is_there), False, False, info


class Hallway(Corridor):
    """A long one that pulls nowhere. Each cell shows its number, and to the camera, a shade of grey."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space, camera_space = spaces.Box(0, 60, (1,)), spaces.Box(0, 255, (8, 8, 3), np.uint8)
    moves, render_mode = (1, -1, 0, 0), "rgb_array"

    def __init__(self):
        self.sights = np.arange(61, dtype=np.float32)[:, None]

    def camera(self):
        return np.full((8, 8, 3), 4 * self.cell, np.uint8)

    render = camera


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=20, disable_env_checker=True)
gymnasium.register("Hallway-v0", Hallway, max_episode_steps=60, disable_env_checker=True)
