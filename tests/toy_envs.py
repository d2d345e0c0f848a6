"""Envs whose right answers are known."""

import os
import signal
import time
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

OBSERVATIONS = {
    "box": lambda: spaces.Box(-1, 1, (2, 2), np.float64),
    "discrete": lambda: spaces.Discrete(3, start=5),
    "multi_discrete": lambda: spaces.MultiDiscrete([2, 3]),
    "image": lambda: spaces.Box(0, 255, (36, 40, 3), np.uint8),
    "small_image": lambda: spaces.Box(0, 255, (1, 9, 7), np.uint8),
    "grey": lambda: spaces.Box(0, 255, (8, 8), np.uint8),
    "stack": lambda: spaces.Box(0, 255, (4, 8, 8, 3), np.uint8),
    "dict": lambda: spaces.Dict(
        camera=spaces.Box(0, 255, (12, 12, 3), np.uint8), joints=spaces.Box(-1, 1, (3,)), mode=spaces.Discrete(2)
    ),
    "nested": lambda: spaces.Tuple([spaces.MultiBinary(2), spaces.Dict({"a.b": spaces.Box(-1, 1, ())})]),
    "text": lambda: spaces.Text(4),
}
ACTIONS = {
    "box": lambda: spaces.Box(-3, 5, (2, 1)),
    "discrete": lambda: spaces.Discrete(3, start=-1),
    "multi_discrete": lambda: spaces.MultiDiscrete([2, 4]),
    "multi_binary": lambda: spaces.MultiBinary(3),
    "dict": lambda: spaces.Dict(grip=spaces.Discrete(2, start=1), move=spaces.Box(-1, 1, (2,))),
    "unbounded": lambda: spaces.Box(-np.inf, np.inf, (1,)),
}


class Spaces(gymnasium.Env):
    """Random observations and rewards in any pair of spaces; it insists on valid actions."""

    def __init__(self, obs="box", action="box"):
        self.observation_space, self.action_space = OBSERVATIONS[obs](), ACTIONS[action]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), self.np_random.random(), self.np_random.random() < 0.1, False, {}


class Cue(gymnasium.Env):
    """Pays 1 for repeating the side that it shows, as a number, in a picture, or in a Dict's picture."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, obs="vector", continuous=False, reward_scale=1.0, render_mode=None):
        picture, vector = spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Box(-1, 1, (1,))
        self.observation_space = {"vector": vector, "image": picture, "dict": spaces.Dict(eye=picture, noise=vector)}[
            obs
        ]
        self.action_space = spaces.Box(-2, 2, (1,)) if continuous else spaces.Discrete(2)
        self.kind, self.reward_scale, self.render_mode = obs, reward_scale, render_mode

    def _show(self):
        self.side = int(self.np_random.integers(2))
        picture = np.zeros((8, 8, 3), np.uint8)
        picture[:, :, 2 * self.side] = 255
        noise = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return {"vector": np.float32([2 * self.side - 1]), "image": picture, "dict": {"eye": picture, "noise": noise}}[
            self.kind
        ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        is_right = (np.ravel(action)[0] > 0) == self.side
        return self._show(), self.reward_scale * is_right, False, False, {"is_success": is_right}

    def render(self):
        return np.full((131, 133, 3), 200 * self.side, np.uint8)


class Recall(gymnasium.Env):
    """Shows a side once, then nothing for a varying time, then asks for it. Only the right answer pays."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.wait = self.np_random.integers(2), self.np_random.integers(2, 5)
        return np.float32([2 * self.side - 1, 0]), {}

    def step(self, action):
        self.wait -= 1
        is_over = bool(self.wait < 0)
        return np.float32([0, self.wait == 0]), float(is_over and action == self.side), is_over, False, {}


class Clock(gymnasium.Env):
    """Shows the time and pays 1 a step; it can terminate, give NaN, crash or kill its process at a set time."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self, end=None, fault=None):
        self.end, self.fault = end, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.is_training = 0, seed >= 2**30
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        fault = self.fault if self.is_training and self.time == 3 else None
        if fault == "crash":
            raise ValueError("the clock broke")
        if fault == "die":
            os._exit(9)
        return np.float32([self.time]), np.nan if fault == "no_number" else 1.0, self.time == self.end, False, {}


class Dial(gymnasium.Env):
    """Its return is -|x - 0.3|, whatever the agent does. Training steps take `pause` seconds, or go wrong."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, x=1.0, pause=0.0, fault=None):
        self.x, self.pause, self.fault = x, pause, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_training = seed >= 2**30
        return np.float32([0]), {}

    def step(self, action):
        fault = self.fault if self.is_training else None
        time.sleep(self.pause * self.is_training)
        if fault == "crash":
            raise ValueError("the dial broke")
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return np.float32([0]), np.nan if fault == "no_number" else -abs(self.x - 0.3), False, False, {}


gymnasium.register("Dial-v0", Dial, max_episode_steps=1, disable_env_checker=True)
gymnasium.register("Spaces-v0", Spaces, max_episode_steps=10, disable_env_checker=True)
gymnasium.register("Cue-v0", Cue, max_episode_steps=10)
gymnasium.register("Recall-v0", Recall, disable_env_checker=True)
gymnasium.register("Swing-v0", "gymnasium.envs.classic_control:PendulumEnv", max_episode_steps=7)
gymnasium.register("Clock-v0", Clock, max_episode_steps=5)
gymnasium.register("Endless-v0", Clock)
