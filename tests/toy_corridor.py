"""An env that only directed exploration solves."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """One of four actions leads on, and the others lead back. Only the far end pays, and it ends nothing.

    Each cell shows its own random numbers or picture.
    """

    action_space = spaces.Discrete(4)

    def __init__(self, length=12, shape=(8,)):
        rng, self.length = np.random.default_rng(0), length
        if len(shape) == 1:
            self.observation_space = spaces.Box(-1, 1, shape)
            self.sights = rng.uniform(-1, 1, (length, *shape)).astype(np.float32)
        else:
            self.observation_space = spaces.Box(0, 255, shape, np.uint8)
            self.sights = rng.integers(256, size=(length, *shape), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.has_arrived = 0, False
        return self.sights[0], {}

    def step(self, action):
        self.cell = min(self.cell + 1, self.length - 1) if action == 2 else max(self.cell - 1, 0)
        is_there = self.cell == self.length - 1
        self.has_arrived |= is_there
        return self.sights[self.cell], float(is_there), False, False, {"is_success": self.has_arrived}


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=20, disable_env_checker=True)
