"""One DeepMind Lab level, as a Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlfb.envs.dmlab.published import ACTION_SETS, FRAMES_PER_SECOND
from rlfb.envs.dmlab.settings import DMLabSettings
from rlfb.envs.dmlab.worker import FRAME_SHAPE
from rlfb.envs.hosted.faults import Fault, Restarts
from rlfb.envs.hosted.instance import Instance
from rlfb.protocols import FIRST_TRAINING_SEED


class Level(gymnasium.Env):
    """Its engine starts at the first reset. If that fails, the step is lost, and the next reset starts another.

    `begin_reset` and `begin_step` set the engine to work on the call that follows, so that several can work at once.
    """

    render_mode = "rgb_array"

    def __init__(self, settings: DMLabSettings) -> None:
        self._settings, self._scenario = settings, settings.chosen
        self._actions = ACTION_SETS[self._scenario.action_set]
        self.observation_space = spaces.Box(0, 255, FRAME_SHAPE, np.uint8)
        self.action_space = spaces.Discrete(len(self._actions))
        self._instance: Instance | None = None
        self._has_begun = False
        self.restarts = Restarts("A DeepMind Lab engine", settings.retries, self._explain)

    def _explain(self, fault: Fault, count: int) -> str:
        return self._settings.explain(fault, f"failed {count} times in a row in" if count > 1 else "failed in")

    def _ask(self, verb: str, arguments: dict[str, Any], timeout: float) -> None:
        self._instance = self._instance or self._settings.launch()
        self._instance.ask(verb, arguments, timeout)
        self._has_begun = True

    def _reply(self) -> dict[str, Any] | None:
        """None after a fault, which ends the engine."""
        assert self._instance
        try:
            reply, self._has_begun = self._instance.reply(), False
            return reply
        except Fault as fault:
            self.close()
            self.restarts.failed(fault)
            return None

    def begin_reset(self, seed: int) -> None:
        if self._has_begun:  # a call was cut short, and its reply would be taken for this one's
            self.close()
        level_seed = int(np.random.default_rng(seed).integers(2**31 - 1))
        self._ask("reset", {"seed": level_seed, **self._settings.engine(seed)}, self._settings.reset_timeout)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(FIRST_TRAINING_SEED, 2**32)) if seed is None else seed
        reply = None
        while reply is None:
            if not self._has_begun:
                self.begin_reset(seed)
            reply = self._reply()
        self._look(reply)
        self._frames_left = (self._scenario.seconds or np.inf) * FRAMES_PER_SECOND
        return self._picture, {"position": self._position}

    def begin_step(self, action: int) -> None:
        frames = [self._settings.frame_skip]
        if self._frames_left <= frames[0]:
            # The engine shows nothing once its time is up, so the last picture is taken one frame earlier.
            frames = [n for n in (int(self._frames_left) - 1, 1) if n]
        self._ask("step", {"controls": self._actions[action], "frames": frames}, self._settings.step_timeout)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._has_begun:
            self.begin_step(action)
        if (reply := self._reply()) is None:
            return self._picture, 0.0, False, True, {"position": self._position}
        self.restarts.stepped()
        self._frames_left -= self._settings.frame_skip
        is_over = self._settings.end_on_respawn and reply.get("map_age", np.inf) < self._map_age
        if "position" in reply and not is_over:  # the next start is no part of this episode
            self._look(reply)
        truncated = self._frames_left <= 0
        terminated = is_over or (reply["ended"] and not truncated)
        reward = reply["reward"] if self._scenario.has_reward else 0.0
        return self._picture, reward, terminated, truncated, {"position": self._position}

    def _look(self, reply: dict[str, Any]) -> None:
        assert self._instance
        self._picture, self._position, self._map_age = self._instance.frame.copy(), reply["position"], reply["map_age"]

    def render(self) -> Any:
        return self._picture

    def close(self) -> None:
        instance, self._instance, self._has_begun = self._instance, None, False
        if instance:
            instance.stop()
