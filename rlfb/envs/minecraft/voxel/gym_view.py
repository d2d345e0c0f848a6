"""`rlfb/VoxelFindCave-v0`: one world of the batched simulator, with MineRL's action dict."""

from typing import Any

import gymnasium
import numpy as np

from rlfb import registry
from rlfb.data.spaces import take
from rlfb.envs.minecraft.settings import TICKS_PER_SECOND
from rlfb.policies.vpt.actions import KEYS, minerl_space

_ROWS = np.array([0])


class VoxelFindCaveEnv(gymnasium.Env):
    """Keyword arguments are the settings of `env=minerl_findcave`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        task = registry.get("env", "minerl_findcave").build({**settings, "backend": "voxel"})
        self.envs = task.make(1)
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": TICKS_PER_SECOND / task.settings.ticks_per_step}
        self.observation_space, self.action_space = task.observation_space, minerl_space()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        world = int(self.np_random.integers(2**32)) if seed is None else seed % 2**32
        return take(self.envs.reset(_ROWS, np.array([world])), 0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Keys may be left out of `action`."""
        batch = {key: np.array([action.get(key, 0)]) for key in KEYS}
        step = self.envs.play(_ROWS, batch | {"camera": np.array([action.get("camera", (0, 0))])})
        info = {"is_success": bool(self.envs.inside(_ROWS)[0])}
        obs = take(step.obs, 0)
        return obs, float(step.reward[0]), bool(step.terminated[0]), bool(step.truncated[0]), info

    def render(self) -> Any:
        return self.envs.render(0) if self.render_mode else None
