"""One game of MyWayHome, as a Gymnasium env."""

from contextlib import closing
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rlfb.envs.doom.engine import FRAME_SHAPE, Engine
from rlfb.envs.hosted.faults import Fault, Restarts
from rlfb.envs.hosted.settings import Patience

Scenario = Literal["no_reward", "dense", "sparse", "very_sparse"]
TICS_PER_SECOND = 35
_PRESSED = ([0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0])
"""Idle, forward, left and right, as `engine.BUTTONS`."""


class Start(NamedTuple):
    x: int
    y: int
    least_degrees: float
    most_degrees: float


STARTS = {"sparse": Start(240, -176, 0, 4), "very_sparse": Start(544, -672, 176, 184)}
"""Those of Pathak et al. (2017). The other scenarios keep the map's: one of 17 places, and any heading."""


def _explain(fault: Fault, count: int) -> str:
    return f"ViZDoom's engine failed {count} times in a row: {fault}"


class Maze(gymnasium.Env):
    """Its engine starts at the first reset. If that fails, the step is lost, and the next reset starts another."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}  # type: ignore[misc]
    render_mode = "rgb_array"

    def __init__(self, scenario: Scenario, frame_skip: int, patience: Patience, with_map: bool = False) -> None:
        self.observation_space = spaces.Box(0, 255, FRAME_SHAPE, np.uint8)
        self.action_space = spaces.Discrete(len(_PRESSED))
        self._scenario, self._frame_skip, self._patience, self._with_map = scenario, frame_skip, patience, with_map
        self._engine: Engine | None = None
        self.restarts = Restarts("A ViZDoom engine", patience.retries, _explain)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        game_seed, share = int(self.np_random.integers(2**31)), self.np_random.random()
        while True:
            self._engine = self._engine or Engine(self._with_map)
            try:
                with self._engine.playing(self._patience.reset_timeout) as game:
                    self._begin(game, game_seed, share)
                    self.state = game.get_state()
                return self.state.screen_buffer, self._info(False)
            except Fault as fault:
                self.close()
                self.restarts.failed(fault)

    def _begin(self, game: Any, game_seed: int, share: float) -> None:
        turn = 0.0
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
        assert self._engine, "there has been no reset"
        try:
            with self._engine.playing(self._patience.step_timeout) as game:
                reward = game.make_action(_PRESSED[action], self._frame_skip)
                if not (is_home := game.is_episode_finished()):  # the engine draws nothing once the goal is reached
                    self.state = game.get_state()
        except Fault as fault:
            self.close()
            self.restarts.failed(fault)
            return self.state.screen_buffer, 0.0, False, True, self._info(False)
        self.restarts.stepped()
        reward = 0.0 if self._scenario == "no_reward" else reward
        return self.state.screen_buffer, reward, is_home, False, self._info(is_home)

    def _info(self, is_home: bool) -> dict[str, Any]:
        success = {} if self._scenario == "no_reward" else {"is_success": is_home}
        return {"position": self.state.game_variables[:2], **success}

    def render(self) -> Any:
        return self.state.screen_buffer

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.close(self._patience.step_timeout)


@cache
def walls() -> list[list[float]]:
    """The map's, each as x1, y1, x2, y2."""
    with closing(Maze("dense", 1, Patience(), with_map=True)) as maze:
        maze.reset(seed=0)
        lines = (line for sector in maze.state.sectors for line in sector.lines if line.is_blocking)
        return [[line.x1, line.y1, line.x2, line.y2] for line in lines]
