"""Gymnasium's Ant, set down anywhere on the floor."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlfb.envs.ant.drawing import draw
from rlfb.envs.ant.floor import Floor, layout

VIEWS = ("both", "tracking", "head")
VIDEO_SHAPE = (240, 320)
_DOWN = np.radians(32.09)
HEAD_AXES = np.array([[0, np.sin(_DOWN), -np.cos(_DOWN)], [-1, 0, 0], [0, np.cos(_DOWN), np.sin(_DOWN)]])
"""The published camera, at the centre of the torso: it looks along the torso's x, and down."""


class Roaming(gymnasium.Wrapper):
    """Each episode has its own start and floor. Nothing is drawn until a picture is asked for."""

    render_mode = "rgb_array"

    def __init__(
        self, env: gymnasium.Env, floor: Floor, start_within: float, camera_size: tuple[int, int], has_reward: bool
    ) -> None:
        super().__init__(env)
        self.camera_space = spaces.Box(0, 255, (*camera_size, 3), np.uint8)
        self._floor, self._start_within, self._size, self._has_reward = floor, start_within, camera_size, has_reward
        self._ant: Any = env.unwrapped
        self._limbs = np.flatnonzero(env.get_wrapper_attr("model").geom_bodyid)
        self._rng = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])  # apart from the ant's own noise
        self._ant.init_qpos[:2] = self._rng.uniform(-self._start_within, self._start_within, 2)
        self.layout = layout(self._floor, self._rng)
        return self.env.reset(seed=seed, options=options)[0], self._info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        reward += 1 - info["reward_survive"]  # the published ant is paid for its last step too
        return obs, float(reward) if self._has_reward else 0.0, terminated, truncated, self._info()

    def _info(self) -> dict[str, Any]:
        return {"position": self._ant.data.qpos[:2].copy()}

    def _seen(self, view: str, shape: tuple[int, int]) -> np.ndarray:
        data, limbs = self._ant.data, self._limbs
        body = np.hstack([data.geom_xpos[limbs], data.geom_xmat[limbs, 2::3], self._ant.model.geom_size[limbs, :2]])
        if view == "head":
            torso = data.body("torso")
            return draw(shape, torso.xpos, torso.xmat.reshape(3, 3) @ HEAD_AXES, self.layout, body)
        tracker = data.camera("track")
        return draw(shape, tracker.xpos, tracker.xmat.reshape(3, 3), self.layout, body)

    def camera(self) -> np.ndarray:
        return self._seen("head", self._size)

    def render(self, view: str = VIEWS[0]) -> Any:
        return np.hstack([self._seen(part, VIDEO_SHAPE) for part in (VIEWS[1:] if view == "both" else [view])])
