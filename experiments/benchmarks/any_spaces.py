"""An env of random numbers in any pair of spaces. The first spaces of each kind are common, the rest are rare."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Graph, MultiBinary, MultiDiscrete, OneOf, Sequence, Space, Text, Tuple

_VECTOR, _IMAGE = Box(-1, 1, (3,)), Box(0, 255, (9, 8, 3), np.uint8)
OBSERVATIONS: dict[str, Space] = {
    "Box": _VECTOR,
    "unbounded Box": Box(-np.inf, np.inf, (2,), np.float64),
    "2-D Box": Box(-1, 1, (2, 3)),
    "image": _IMAGE,
    "Discrete": Discrete(3, start=5),
    "MultiBinary": MultiBinary(3),
    "Dict": Dict(eye=_IMAGE, joints=_VECTOR, mode=Discrete(2)),
    "Tuple": Tuple([Discrete(2), _VECTOR]),
    "nested Dict": Dict(arm=Dict({"a.b": _VECTOR}), flags=MultiBinary(2)),
    "Text": Text(4),
}
RARE_OBSERVATIONS: dict[str, Space] = {
    "scalar Box": Box(-1, 1, ()),
    "Box of integers": Box(-9, 9, (2,), np.int64),
    "Box of booleans": Box(0, 1, (2,), np.bool_),
    "3-D Box of floats": Box(0, 1, (6, 6, 3)),
    "grey image": Box(0, 255, (8, 8), np.uint8),
    "stack of images": Box(0, 255, (2, 8, 8, 3), np.uint8),
    "MultiDiscrete": MultiDiscrete([2, 3], start=[1, -1]),
    "2-D MultiDiscrete": MultiDiscrete(np.array([[2, 3], [4, 2]])),
    "2-D MultiBinary": MultiBinary([2, 3]),
    "Dict with keys that torch reserves": Dict({"keys": _VECTOR, "training": _VECTOR, "type": Discrete(2)}),
    "empty Dict": Dict(),
    "Sequence": Sequence(_VECTOR),
    "Graph": Graph(_VECTOR, None),
    "OneOf": OneOf([_VECTOR, Discrete(2)]),
}
ACTIONS: dict[str, Space] = {
    "Box": Box(-3, 5, (2,)),
    "Discrete": Discrete(3, start=-1),
    "MultiDiscrete": MultiDiscrete([2, 4]),
    "MultiBinary": MultiBinary(3),
    "Dict with a Box": Dict(grip=Discrete(2, start=1), move=Box(-1, 1, (2,))),
    "unbounded Box": Box(-np.inf, np.inf, (1,)),
}
RARE_ACTIONS: dict[str, Space] = {
    "scalar Box": Box(-1, 1, ()),
    "2-D Box": Box(-1, 1, (2, 2), np.float64),
    "Box of integers": Box(-2, 2, (2,), np.int64),
    "Box with equal bounds": Box(np.float32([-1, 2]), np.float32([1, 2])),  # type: ignore[arg-type]
    "Discrete with one choice": Discrete(1),
    "2-D MultiDiscrete": MultiDiscrete(np.array([[2, 3], [4, 2]]), start=np.array([[1, 0], [0, -1]])),
    "Tuple without a Box": Tuple([Discrete(2), MultiBinary(2)]),
    "empty Dict": Dict(),
    "Text": Text(4),
}


class AnySpaces(gymnasium.Env):
    """It insists on valid actions, and gives a position."""

    def __init__(self, observations: str, actions: str) -> None:
        self.observation_space = (OBSERVATIONS | RARE_OBSERVATIONS)[observations]
        self.action_space = (ACTIONS | RARE_ACTIONS)[actions]

    def _seen(self) -> tuple[Any, dict[str, Any]]:
        return self.observation_space.sample(), {"position": 3 * self.np_random.random(2)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self._seen()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        is_valid = self.action_space.contains(np.asarray(action) if np.isscalar(action) else action)
        assert is_valid, f"{action!r} is not in {self.action_space}"
        obs, info = self._seen()
        return obs, self.np_random.random(), self.np_random.random() < 0.1, False, info


gymnasium.register("AnySpaces-v0", AnySpaces, max_episode_steps=6, disable_env_checker=True)  # type: ignore[arg-type]


def section(observations: str, actions: str) -> dict[str, Any]:
    """The `env` section of a config."""
    kwargs = {"observations": observations, "actions": actions}
    return {"name": "gym", "id": "AnySpaces-v0", "kwargs": kwargs, "cell_size": 1.0}
