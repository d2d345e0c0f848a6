import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces

DRIFT = 0.0


class Slow(gymnasium.Env):
    """A noisy walk that ends at its edge. It prints, and in any process but `home` it can fail."""

    def __init__(self, seconds=0.0, fails=None, home=None):
        self.observation_space = spaces.Dict(x=spaces.Box(-9, 9, (2,)), age=spaces.Discrete(9))
        self.action_space, self.seconds = spaces.Discrete(2), seconds
        self.fails = fails if os.getpid() != home else None

    def _show(self):
        return {"x": self.x.copy(), "age": self.age}, {"position": self.x.copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        print("reset")
        self.x, self.age = np.zeros(2, np.float32), 0
        return self._show()

    def step(self, action):
        time.sleep(self.seconds)
        if self.fails == "dies":
            os._exit(7)
        if self.fails == "raises":
            raise ValueError("the motor burnt out")
        self.x[action] += self.np_random.normal() + DRIFT
        self.age += 1
        obs, info = self._show()
        return obs, float(self.x[0]), bool(abs(self.x).max() > 2), False, info


gymnasium.register("Slow-v0", "toy_slow:Slow", max_episode_steps=6)
