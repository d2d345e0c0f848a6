import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import gym
import numpy as np
from gym import spaces

ORDERS = json.loads(os.environ.get("MINERL_STAND_IN", "{}"))
FOLDER = Path(ORDERS.get("folder", "."))
FAULTS = ("hang", "error_frame", "raise", "exit")
HEIGHT, WIDTH = 360, 640
KEYS = ("ESC", "attack", "back", "drop", "forward", "inventory", "jump", "left", "pickItem", "right", "sneak", "sprint")
KEYS += ("swapHands", "use", *(f"hotbar.{slot}" for slot in range(1, 10)))


def note(name, value):
    with (FOLDER / name).open("a") as file:
        print(value, file=file)


def is_first(mark):
    try:
        (FOLDER / mark).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def meet(place):
    if "together" in ORDERS:
        note(place, os.getpid())
        while len((FOLDER / place).read_text().split()) < ORDERS["together"]:
            time.sleep(0.01)


def launch():
    """As MineRL does: Java under a script in a session of its own, and a watcher that leaves its parent."""
    if not os.environ.get("DISPLAY"):
        raise EOFError("GLFW error 65544: X11: The DISPLAY environment variable is missing")
    if Path(shutil.which("python") or "").parent != Path(sys.executable).parent:
        raise subprocess.CalledProcessError(1, "python -m minerl.utils.process_watcher")
    Path("logs").mkdir(exist_ok=True)
    child = 'sleep 9999 & echo $! >> "$0"'
    script = subprocess.Popen(["sh", "-c", f"{child}; wait", FOLDER / "pids"], start_new_session=True)
    subprocess.run(["sh", "-c", child, FOLDER / "pids"], start_new_session=True, check=True)
    note("pids", script.pid)
    note("pids", os.getpid())
    return script


def panorama(seed):
    """Twice around the horizon, upside down as OpenGL gives it: blocky hills under a sky."""
    rng, size = np.random.RandomState(seed), 20
    heights = 7 + rng.randint(-1, 2, 2 * WIDTH // size).cumsum() % 6
    ground = rng.randint(0, 50, (HEIGHT // size, len(heights), 1)) + rng.randint(40, 150, 3)
    blocks = np.where((np.arange(HEIGHT // size)[:, None] < heights)[..., None], ground, (140, 180, 250))
    return np.tile(blocks.astype(np.uint8).repeat(size, 0).repeat(size, 1), (1, 2, 1))


class Actions(spaces.Dict):
    def noop(self):
        return {key: np.zeros(space.shape, space.dtype) for key, space in self.spaces.items()}


class Basalt(gym.Env):
    """A bar along the top of the picture is as many pixels long as the episode has had steps, modulo its width."""

    observation_space = spaces.Dict({"pov": spaces.Box(0, 255, (HEIGHT, WIDTH, 3), np.uint8)})
    action_space = Actions(
        {"camera": spaces.Box(-180, 180, (2,), np.float32), **dict.fromkeys(KEYS, spaces.Discrete(2))}
    )

    def __init__(self, limit):
        self._limit, self._seed, self._game, self._done = ORDERS.get("limit", limit), None, None, True
        self._age, self._leaked = 0, []

    def seed(self, seed=None):
        assert isinstance(seed, int) or seed is None, "Seed must be an int!"
        self._seed = seed

    def reset(self):
        seed, self._seed = self._seed, None
        self._game = self._game or launch()
        for i, fault in enumerate(ORDERS.get("reset_faults", [])):
            if is_first(f"reset_fault_{i}"):
                self._fail(fault)
        if self._has_died():
            self._fail("raise")
        note("seeds", seed)
        meet("resets")
        self._world, self._steps, self._yaw, self._done = panorama(seed), 0, 0.0, False
        return self._look()

    def _has_died(self):
        idle = time.monotonic() - getattr(self, "_seen_at", time.monotonic())
        return idle > ORDERS.get("idle_seconds", np.inf) or self._game.poll() is not None

    def _look(self):
        self._seen_at, left = time.monotonic(), int(self._yaw * WIDTH / 70) % (2 * WIDTH)
        if not (ORDERS.get("still") and self._steps):
            self._picture = self._world[:, left : left + WIDTH].copy()
            self._picture[-20:], self._picture[-20:, : self._steps % WIDTH] = 0, 255
            self._picture.flags.writeable = False
        return {"pov": self._picture[::-1]}

    def _fail(self, fault):
        if fault == "hang":
            time.sleep(9999)
        if fault == "exit":
            os._exit(1)
        if fault == "raise":
            raise TypeError("a bytes-like object is required, not 'NoneType'")
        self._done = True
        return self.observation_space.sample(), 0, True, {"error": "Connection timed out!"}

    def step(self, action):
        if self._done:
            raise RuntimeError("Expected `reset` after episode terminated, not `step`.")
        assert action.keys() <= {"camera", *KEYS}
        # MineRL checks nothing, and sends the game each value as text.
        assert all(str(value) in ("0", "1") for key, value in action.items() if key != "camera"), action
        meet("steps")
        self._age += 1
        if self._has_died():
            return self._fail("error_frame")
        if (fault := ORDERS.get("faults", {}).get(str(self._age))) and is_first(f"fault_{self._age}"):
            return self._fail(fault)
        if self._age == ORDERS.get("fault_every"):
            return self._fail(FAULTS[next(i for i in range(9999) if is_first(f"every_{i}")) % len(FAULTS)])
        if ORDERS.get("leak_mb"):
            self._leaked.append(b"x" * int(ORDERS["leak_mb"] * 1e6))
        self._steps += 1
        self._yaw += action["camera"][1] if "camera" in action else 0
        self._done = bool(action["ESC"]) or self._steps in (self._limit, ORDERS.get("dies_at"))
        return self._look(), 0.0, self._done, {}

    def render(self, mode="human"):
        raise RuntimeError("This opens a window.")

    def close(self):
        note("closed", os.getpid())
