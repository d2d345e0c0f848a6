"""A stand-in for DeepMind Lab's Python module: an empty room, behind an interface as strict as the real one.

What it accepts and raises follows python/dmlab_module.c, engine/code/deepmind/dmlab_connect.c and the levels' scripts.
LAB_STAND_IN holds orders as JSON: a `folder` for its notes, a `fault` and the frame `at` which it strikes, whether it
does so `always`, the frame of the `goal`, and whether the engine is `patched`.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ORDERS = json.loads(os.environ.get("LAB_STAND_IN", "{}"))
VIEW = "DEBUG.CAMERA.PLAYER_VIEW_NO_RETICLE"
MAZE = {"mazeHeight", "mazeWidth", "roomCount", "overrideEntityLayer", "decalFrequency", "quickRestart"}
ANY_LEVEL = {"width", "height", "fps", "mixerSeed", "episodeLengthSeconds", "allowHoldOutLevels"}
SECONDS = {
    "contributed/dmlab30/explore_goal_locations_large": 120,
    "contributed/dmlab30/explore_obstructed_goals_large": 120,
    "contributed/dmlab30/rooms_keys_doors_puzzle": 60,
    "contributed/dmlab30/rooms_collect_good_objects_train": 60,
    "contributed/dmlab30/rooms_collect_good_objects_test": 60,
    "tests/without_debug_observations": 60,
}
BOUNDS = np.array([[-512, -512, -1, -1, 0, 0, 0], [512, 512, 1, 1, 1, 1, 1]])


def note(**facts):
    if "folder" in ORDERS:
        with Path(ORDERS["folder"], "notes").open("a") as file:
            file.write(json.dumps(facts) + "\n")


class Lab:
    def __init__(self, level, observations, config=None, renderer="software"):
        config = {} if config is None else config
        if not (isinstance(level, str) and isinstance(observations, list) and isinstance(config, dict)):
            raise TypeError("argument of the wrong type")
        if not all(isinstance(text, str) for text in [*observations, *config, *config.values()]):
            raise TypeError("bad argument type for built-in operation")
        if renderer not in ("software", "hardware"):
            raise RuntimeError(f'Failed to set renderer must be "hardware" or "software" actual "{renderer}"!')
        self._mixer = int(config.get("mixerSeed", "0"))
        if not 0 <= self._mixer < 2**32:
            raise RuntimeError("Failed to apply setting 'mixerSeed'")
        if level not in SECONDS:
            raise RuntimeError(f'Failed to init environment - "cannot open game_scripts/levels/{level}.lua"')
        self._is_maze = "explore" in level
        known = ANY_LEVEL | MAZE | ({"minGoalDistance"} if ORDERS.get("patched") else set())
        for key in config.keys() - known if self._is_maze else ():
            raise RuntimeError(f'Failed to init environment - "Invalid setting: "{key}" = "{config[key]}""')
        custom = [] if level.startswith("tests/") else [VIEW, "DEBUG.POS.TRANS"]
        for name in observations:
            if name not in ["RGB_INTERLEAVED", "MAP_FRAME_NUMBER", *custom]:
                raise ValueError(f"Unknown observation '{name}'.")
        seconds = float(config.get("episodeLengthSeconds", SECONDS[level])) if self._is_maze else SECONDS[level]
        self._names, self._last_frame = observations, seconds * int(config.get("fps", "60"))
        self._size = int(config.get("height", "240")), int(config.get("width", "320"))
        self._is_running = self._is_closed = False
        self._episode, self._folder = 0, tempfile.mkdtemp(prefix="dmlab_temp_folder_")
        note(level=level, config=config, pid=os.getpid(), temporary=self._folder)

    def reset(self, episode=-1, seed=None):
        assert not self._is_closed
        if not isinstance(seed, int):
            raise ValueError(f"'seed' must be int or None, was '{type(seed).__name__}'.")
        assert 0 <= seed < 2**31, "it would overflow a C int"
        self._episode = (episode if episode >= 0 else self._episode) + 1
        self._rng = np.random.RandomState([seed, self._mixer, self._episode])
        self._colours = self._rng.randint(40, 255, (3, 10, 10)).astype(np.uint8)
        self._frame, self._is_running = 0, True
        self._spawn()
        self._maybe_fail()
        print(f"Maze Generated (seed {seed})")
        return True

    def _spawn(self):
        self._place, self._yaw, self._map_start = self._rng.uniform(300, 700, 2), 0.0, self._frame

    def _maybe_fail(self):
        if self._frame != ORDERS.get("at") or Path(ORDERS["folder"], "struck").exists():
            return
        if not ORDERS.get("always"):
            Path(ORDERS["folder"], "struck").touch()
        note(pid=subprocess.Popen(["sleep", "600"]).pid)  # as a map compiler would be
        if ORDERS["fault"] == "raise":
            raise ValueError('Failed to advance environment "the map is broken"')
        if ORDERS["fault"] == "die":
            print("Check failed: the map is broken", flush=True)
            os._exit(1)
        time.sleep(600)

    def step(self, action, num_steps=1):
        if not isinstance(action, np.ndarray) or not isinstance(num_steps, int):
            raise TypeError("argument 1 must be numpy.ndarray")
        if not self._is_running:
            raise RuntimeError("Environment in wrong status to advance.")
        if action.shape != (7,):
            raise ValueError("action must have shape (7)")
        if action.dtype != np.intc:
            raise ValueError("action must have dtype np.intc")
        assert num_steps > 0 and (BOUNDS[0] <= action).all() and (action <= BOUNDS[1]).all()
        reward = 0.0
        for _ in range(num_steps):
            self._frame += 1
            self._maybe_fail()
            self._yaw -= action[0] / 500
            move = 5 * (action[3] - 1j * action[2]) * np.exp(1j * self._yaw)
            self._place = np.clip(self._place + np.array([move.real, move.imag]), 0, 999)
            is_goal = self._frame == ORDERS.get("goal")
            reward += 10.0 * is_goal
            if is_goal and self._is_maze:
                self._spawn()
            elif is_goal or self._frame >= self._last_frame:
                self._is_running = False
                break
        return reward

    def is_running(self):
        return self._is_running

    def observations(self):
        if not self._is_running:
            raise RuntimeError("Environment in wrong status for call to observations()")
        height, width = self._size
        ahead, aside = np.linspace(300, 10, height)[:, None], np.linspace(0.7, -0.7, width)
        floor = (ahead * (1 + 1j * aside) * np.exp(1j * self._yaw) + complex(*self._place)) / 100
        view = self._colours[:, floor.real.astype(int).clip(0, 9), floor.imag.astype(int).clip(0, 9)]
        view[:, 0, 0] = self._frame % 256, 1, 2
        available = {
            VIEW: np.ascontiguousarray(view),
            "RGB_INTERLEAVED": view.transpose(1, 2, 0),
            "DEBUG.POS.TRANS": np.append(self._place, 24.125),
            "MAP_FRAME_NUMBER": np.array([self._frame - self._map_start], float),
        }
        return {name: available[name] for name in self._names}

    def close(self):
        was_open, self._is_running, self._is_closed = not self._is_closed, False, True
        if was_open:
            Path(self._folder).rmdir()
        return was_open
