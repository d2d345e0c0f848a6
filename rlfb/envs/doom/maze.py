"""One game of MyWayHome, as a Gymnasium env."""

import logging
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rlfb.envs.doom import engine
from rlfb.errors import RlfbError

log = logging.getLogger(__name__)

Scenario = Literal["no_reward", "dense", "sparse", "very_sparse"]
TICS_PER_SECOND = 35
MOST_CRASHES_IN_A_ROW = 3
_PRESSED = ([0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0])
"""Idle, forward, left and right, as `engine.BUTTONS`."""


class Start(NamedTuple):
    x: int
    y: int
    least_degrees: float
    most_degrees: float


STARTS = {"sparse": Start(240, -176, 0, 4), "very_sparse": Start(544, -672, 176, 184)}
"""Those of Pathak et al. (2017). The other scenarios keep the map's: one of 17 places, and any heading."""


class Maze(gymnasium.Env):
    """Its engine starts at the first reset. If that dies, the step is lost, and the next reset starts another."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}  # type: ignore[misc]
    render_mode = "rgb_array"

    def __init__(self, scenario: Scenario, frame_skip: int) -> None:
        self.observation_space = spaces.Box(0, 255, engine.FRAME_SHAPE, np.uint8)
        self.action_space = spaces.Discrete(len(_PRESSED))
        self._scenario, self._frame_skip, self._failures = scenario, frame_skip, engine.failures()
        self._game: Any = None
        self.is_lost, self.n_crashes, self._crashes_in_a_row = False, 0, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        game_seed, share = int(self.np_random.integers(2**31)), self.np_random.random()
        while True:
            try:
                self._game = self._game or engine.start()
                self._begin(game_seed, share)
                self.is_lost = False
                return self._look(), self._info(False)
            except self._failures as error:
                self._crashed(error)

    def _begin(self, game_seed: int, share: float) -> None:
        game, turn = self._game, 0.0
        game.set_seed(game_seed)
        game.new_episode()
        if start := STARTS.get(self._scenario):
            game.send_game_command(f"warp {start.x} {start.y}")
            heading = start.least_degrees + share * (start.most_degrees - start.least_degrees)
            turn = (game.get_state().game_variables[2] - heading + 180) % 360 - 180
        if self._scenario == "no_reward":
            game.send_game_command("remove GreenArmor")
        game.make_action([0, 0, 0, turn])  # commands take effect in the next tic

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        try:
            reward = self._game.make_action(_PRESSED[action], self._frame_skip)
            is_home = self._game.is_episode_finished()
            picture = self._picture if is_home else self._look()  # the engine draws nothing once the goal is reached
        except self._failures as error:
            self._crashed(error)
            return self._picture, 0.0, False, True, self._info(False)
        self._crashes_in_a_row = 0
        return picture, 0.0 if self._scenario == "no_reward" else reward, is_home, False, self._info(is_home)

    def _look(self) -> np.ndarray:
        state = self._game.get_state()
        self._picture, self._position = state.screen_buffer, state.game_variables[:2]
        return self._picture

    def _info(self, is_home: bool) -> dict[str, Any]:
        return {"position": self._position} | ({} if self._scenario == "no_reward" else {"is_success": is_home})

    def _crashed(self, error: Exception) -> None:
        self.close()
        self.is_lost, self.n_crashes, self._crashes_in_a_row = True, self.n_crashes + 1, self._crashes_in_a_row + 1
        if self._crashes_in_a_row > MOST_CRASHES_IN_A_ROW:
            raise RlfbError(f"ViZDoom's engine failed {self._crashes_in_a_row} times in a row: {error}") from error
        log.warning(f"A ViZDoom engine died, and is restarted: {error}")

    def render(self) -> Any:
        return self._picture

    def close(self) -> None:
        game, self._game = self._game, None
        if game:
            game.close()


@cache
def walls() -> list[list[float]]:
    """The map's, each as x1, y1, x2, y2."""
    game = engine.start(with_map=True)
    try:
        lines = (line for sector in game.get_state().sectors for line in sector.lines if line.is_blocking)
        return [[line.x1, line.y1, line.x2, line.y2] for line in lines]
    finally:
        game.close()
