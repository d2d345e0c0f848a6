"""`rlfb/Navigation-v0`: one room of the batched simulator."""

from typing import Any

import gymnasium
import numpy as np

from rlfb import registry
from rlfb.data.spaces import take
from rlfb.envs.navigation.physics import COLLISION, GOAL, TIMEOUT
from rlfb.envs.navigation.scene import ROOM_X, ROOM_Y
from rlfb.errors import RlfbError, suggest

_ROWS = np.array([0])
_SHAPES = {"robot_pose": (3,), "goal": (2,), "person": (2,), "boxes": (-1, 4)}


def _read_option(name: str, value: Any) -> np.ndarray:
    if name not in _SHAPES:
        raise RlfbError(f"reset has no option {name!r}. {suggest(name, _SHAPES)}")
    try:
        array = np.array(value, float).reshape(_SHAPES[name])
    except (TypeError, ValueError) as error:
        raise RlfbError(f"The option {name} should be numbers of shape {_SHAPES[name]}.") from error
    if not np.isfinite(array).all():
        raise RlfbError(f"The option {name} has NaN or infinity in it.")
    if name == "boxes" and (array[:, 2:] <= 0).any():
        raise RlfbError("Each of the boxes is centre x, centre y, half-size x, half-size y, with sizes above 0.")
    if name != "boxes" and (np.abs(array[:2]) > (ROOM_X, ROOM_Y)).any():
        raise RlfbError(f"{name}={array.tolist()} is outside the room, whose walls are at x=±{ROOM_X} and y=±{ROOM_Y}.")
    return array


class NavigationEnv(gymnasium.Env):
    """Keyword arguments are the settings of `env=navigation`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        task = registry.get("env", "navigation").build(settings)
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": 1 / task.settings.step_seconds}
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self.envs = task.make(1)
        self._drawn_boxes = self.envs.boxes

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options` replaces any of the drawn scene's `robot_pose` (x, y, yaw), `goal`, `person` and `boxes`."""
        super().reset(seed=seed)
        given = {name: _read_option(name, value) for name, value in (options or {}).items()}
        envs, self._length = self.envs, 0.0
        envs.boxes = self._drawn_boxes
        envs.reset(_ROWS, np.array([int(self.np_random.integers(2**32)) if seed is None else seed % 2**32]))
        for name, drawn in (("robot_pose", envs.tracks[0, 0, :3]), ("goal", envs.goals), ("person", envs.persons)):
            drawn[:] = given.get(name, drawn)
        envs.boxes = given["boxes"][None] if "boxes" in given else envs.boxes
        return take(envs.observe(_ROWS), 0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """At an episode's end, `info` has all of its metrics."""
        actions = np.asarray(action, float).reshape(1, -1)
        if actions.size != 2 or not np.isfinite(actions).all():
            raise RlfbError(f"An action is two finite numbers, speed and turn rate, not {action!r}.")
        step, ends = self.envs.step(_ROWS, actions), self.envs.ends[0].tolist()
        self._length += float(np.hypot(*(self.envs.track(0)[-1, :2] - self.envs.track(0)[-2, :2])))
        info = dict.fromkeys(("success", "goal_reached", "is_success"), ends[GOAL])
        info |= {"bumped": ends[COLLISION], "max_episode_steps_reached": ends[TIMEOUT], "spl": 0.0}
        info |= {"path_length": self._length, "episode_length": int(self.envs.steps[0])}
        info |= self.envs.metrics(0) if any(ends) else {}
        return take(step.obs, 0), float(step.reward[0]), bool(step.terminated[0]), bool(step.truncated[0]), info

    def render(self) -> Any:
        return self.envs.render(0) if self.render_mode else None
