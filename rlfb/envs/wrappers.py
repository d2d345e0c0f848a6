"""Gymnasium wrappers that rlfb applies itself."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


def _paths(space: spaces.Space, path: tuple[Any, ...] = ()) -> dict[tuple[Any, ...], spaces.Space]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return {found: leaf for key, child in children for found, leaf in _paths(child, (*path, key)).items()}
    return {path: space}


class FlatKeys(gymnasium.ObservationWrapper):
    """Tuples and nested Dicts become one Dict, with keys such as `arm/0`."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        leaves = _paths(env.observation_space)
        self._paths = {"/".join(map(str, path)).replace(".", "_"): path for path in leaves}
        self.observation_space = spaces.Dict({key: leaves[path] for key, path in self._paths.items()})

    @staticmethod
    def is_needed(space: spaces.Space) -> bool:
        """SB3 takes one level of keys, and makes module names of them."""
        return any(
            len(path) > 1 or not all(isinstance(k, str) and "." not in k for k in path) for path in _paths(space)
        )

    def observation(self, observation: Any) -> dict[str, Any]:
        flat = dict.fromkeys(self._paths, observation)
        for key, path in self._paths.items():
            for part in path:
                flat[key] = flat[key][part]
        return flat


class FlatActions(gymnasium.ActionWrapper):
    """Dict, Tuple and MultiBinary actions become one array: MultiDiscrete if no part is a Box, else a Box.

    Within a Box, each discrete part gets an interval that is rounded to its nearest choice.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        leaves = _paths(env.action_space).values()
        self._low, self._high = (np.concatenate(bounds) for bounds in zip(*map(self._bounds, leaves), strict=True))
        if any(isinstance(leaf, spaces.Box) for leaf in leaves):
            margins = [0.0 if isinstance(leaf, spaces.Box) else 0.5 for leaf in leaves]
            margin = np.repeat(margins, [len(self._bounds(leaf)[0]) for leaf in leaves])
            self.action_space = spaces.Box(np.float32(self._low - margin), np.float32(self._high + margin))
        else:
            self.action_space = spaces.MultiDiscrete(self._high - self._low + 1, start=self._low)

    @staticmethod
    def is_needed(space: spaces.Space) -> bool:
        kinds = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
        is_compound = isinstance(space, spaces.Dict | spaces.Tuple | spaces.MultiBinary)
        return is_compound and {isinstance(leaf, kinds) for leaf in _paths(space).values()} == {True}

    @staticmethod
    def _bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(space, spaces.Box):
            return space.low.ravel(), space.high.ravel()
        if isinstance(space, spaces.MultiBinary):
            return np.zeros(space.shape, int).ravel(), np.ones(space.shape, int).ravel()
        return np.ravel(space.start), np.ravel(
            space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
        )

    def action(self, action: np.ndarray) -> Any:
        numbers = iter(np.clip(action, self._low, self._high))

        def fill(space: Any) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: fill(child) for key, child in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(map(fill, space))
            values = np.fromiter(numbers, float, np.prod(space.shape, dtype=int)).reshape(space.shape)
            return (values if space.dtype.kind == "f" else values.round()).astype(space.dtype)[()]

        return fill(self.env.action_space)


class Shrunk(gymnasium.ObservationWrapper):
    """The policy sees [H, W, C] pictures area-resized to (height, width). The camera keeps them at full size."""

    def __init__(self, env: gymnasium.Env, size: tuple[int, int]) -> None:
        super().__init__(env)
        self.camera_space = env.observation_space
        shrunk: spaces.Space = spaces.Box(0, 255, (*size, *(self.camera_space.shape or ())[2:]), np.uint8)
        self.observation_space = shrunk
        self._size = size[::-1]

    def observation(self, observation: np.ndarray) -> np.ndarray:
        import cv2

        self._picture = observation
        return cv2.resize(observation, self._size, interpolation=cv2.INTER_AREA)

    def camera(self) -> np.ndarray:
        return self._picture


class FixedHorizon(gymnasium.Wrapper):
    """After a termination, repeat the last observation with no reward until the time limit.

    Every episode is then equally long, so a learned reward cannot be earned by merely ending or surviving.
    """

    def __init__(self, env: gymnasium.Env, n_steps: int) -> None:
        super().__init__(env)
        self._n_steps, self._step = n_steps, 0
        self._absorbed: tuple[Any, dict[str, Any]] | None = None

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._step, self._absorbed = 0, None
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._step += 1
        if self._absorbed:
            return self._absorbed[0], 0.0, False, self._step >= self._n_steps, self._absorbed[1]
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._absorbed = (obs, info) if terminated else None
        return obs, reward, False, truncated or self._step >= self._n_steps, info
