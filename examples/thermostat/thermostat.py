"""A room with a heater, and a simulated occupant who teaches the agent how warm to keep it."""

from typing import Any

import gymnasium
import numpy as np
from pydantic import PositiveFloat, PositiveInt

import rlfb

COLDEST, WARMEST = 0.0, 40.0


class Room(gymnasium.Env):
    """The observation is the temperature, from -1 at COLDEST to 1 at WARMEST. The action turns the heater on."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    render_mode = "rgb_array"
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, leak: float) -> None:
        self.leak = leak

    def _obs(self) -> np.ndarray:
        return np.array([np.interp(self.degrees, [COLDEST, WARMEST], [-1, 1])], np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.degrees = self.np_random.uniform(COLDEST, WARMEST)
        return self._obs(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.degrees += self.leak * ((WARMEST if action else COLDEST) - self.degrees)
        # With reward=preference the agent never sees this. It only scores the result.
        return self._obs(), -abs(self.degrees - 21), False, False, {}

    def render(self) -> Any:
        picture = np.full((80, 40, 3), 255, np.uint8)
        picture[round(np.interp(self.degrees, [COLDEST, WARMEST], [80, 0])) :, 15:25] = 200, 40, 40
        return picture


@rlfb.register("env", "thermostat")
def thermostat(leak: PositiveFloat = 0.1, n_steps: PositiveInt = 30) -> gymnasium.Env:
    """Keep a room at 21 degrees"""
    return gymnasium.wrappers.TimeLimit(Room(leak), n_steps)


@rlfb.register("teacher", "occupant")
class Occupant(rlfb.Teacher):
    """Simulated: prefers the clip that stays nearer to a temperature"""

    simulated = True

    def __init__(self, likes: float = 21.0) -> None:
        self.likes = likes

    def _discomfort(self, clip: Any) -> float:
        return clip.total(np.abs(np.interp(clip.steps.obs[:, 0], [-1, 1], [COLDEST, WARMEST]) - self.likes))

    def compare(self, query: Any) -> rlfb.Choice:
        is_first = self._discomfort(query.first) < self._discomfort(query.second)
        return rlfb.Choice.FIRST if is_first else rlfb.Choice.SECOND
