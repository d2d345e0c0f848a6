"""`rlfb/Tiles-v0`: one board of the batched simulator."""

import itertools
from typing import Any

import gymnasium
import numpy as np

from rlfb import registry
from rlfb.envs.tiles.boards import FEWEST_RED, SIDE, red_tile, to_masks
from rlfb.errors import RlfbError, suggest
from rlfb.protocols import FIRST_TRAINING_SEED

_ROWS = np.array([0])
_OPTIONS = {"board": (SIDE * SIDE, 2, "4x4 zeros and ones"), "start": (2, SIDE, "a row and a column from 0 to 3")}


def _read_option(name: str, value: Any) -> np.ndarray:
    if name not in _OPTIONS:
        raise RlfbError(f"reset has no option {name!r}. {suggest(name, _OPTIONS)}")
    size, n_values, form = _OPTIONS[name]
    array = np.array(value, object).ravel()
    if len(array) != size or not all(number in range(n_values) for number in array.tolist()):
        raise RlfbError(f"The option {name} should be {form}, not {value!r}.")
    return array.astype(np.int64)[None]


class TilesEnv(gymnasium.Env):
    """Keyword arguments are the settings of `env=tiles`. With a `test_set`, resets take its boards in order."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, test_set: str | None = None, **settings: Any) -> None:
        task = registry.get("env", "tiles").build(settings)
        self.render_mode, self.envs = render_mode, task.make(1)
        self.observation_space, self.action_space = task.observation_space, task.action_space
        tests = {test.name: test for test in (task.sets.main, task.sets.control)}
        if test_set is not None and test_set not in tests:
            raise RlfbError(f"There is no test set {test_set!r}. {suggest(test_set, tests)}")
        self._test, self._resets = tests.get(test_set or ""), itertools.count()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options` replaces the `board`, the `start`, or both."""
        super().reset(seed=seed)
        given = {name: _read_option(name, value) for name, value in (options or {}).items()}
        self.envs.reset(_ROWS, self.np_random.integers(FIRST_TRAINING_SEED, 2**32, 1))
        board, start = self.envs.boards, red_tile(self.envs.uncovered, np.zeros(1))
        if self._test:
            number = [next(self._resets) % len(self._test.boards)]
            board, start = self._test.boards[number], self._test.starts[number]
        if "board" in given:
            if given["board"].sum() < FEWEST_RED:
                raise RlfbError("A board needs at least two red tiles.")
            board = to_masks(given["board"])
            start = red_tile(board, self.np_random.random(1))
        start = given["start"] @ [SIDE, 1] if "start" in given else start
        if not board >> start & 1:
            raise RlfbError("The start must be a red tile.")
        return self.envs.lay_out(_ROWS, board, start)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """The time limit is Gymnasium's, so `gymnasium.make` can change it."""
        if not self.action_space.contains(action):
            raise RlfbError(f"An action is a tile from 0 to 15, not {action!r}.")
        step = self.envs.step(_ROWS, np.array([action]))
        info = {"white_tiles": self.envs.n_white(0), "is_success": bool(step.terminated[0])}
        return step.obs[0], float(step.reward[0]), bool(step.terminated[0]), False, info

    def render(self) -> Any:
        return self.envs.render(0) if self.render_mode else None


class WinIsNoTimeout(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Gymnasium's time limit would also mark a win on the last step as truncated."""

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated and not terminated, info
