"""One MineRL env. This script runs under MineRL's interpreter, so it must suit Python 3.7 and cannot import rlfb.

Each JSON request gets one JSON reply. The newest good frame is in the shared memory.
"""

from __future__ import annotations

import json
import mmap
import platform
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

FRAME_SHAPE = (360, 640, 3)


class Game:
    def __init__(self, env_id: str, memory: mmap.mmap) -> None:
        import gym  # type: ignore[import-not-found]
        import minerl  # type: ignore[import-not-found]  # noqa: F401
        import numpy as np

        self.env, self._np = gym.make(env_id), np
        if self.env.observation_space["pov"].shape != FRAME_SHAPE or "ESC" not in self.env.action_space.spaces:
            raise ValueError(f"its {env_id} is not that of MineRL 1.0")
        self._frame = np.frombuffer(memory, np.uint8).reshape(FRAME_SHAPE)
        self._versions = {"Python": platform.python_version(), "gym": gym.__version__, "NumPy": np.__version__}

    def about(self) -> dict[str, Any]:
        return self._versions

    def reset(self, seed: int) -> dict[str, Any]:
        self.env.seed(seed)  # it is forgotten at every reset
        self._frame[:] = self.env.reset()["pov"]
        return {}

    def step(self, camera: list[float], **keys: int) -> dict[str, Any]:
        obs, _, done, info = self.env.step({**keys, "camera": self._np.array(camera, "float32")})
        if "error" in info:  # the picture is noise
            return {"fault": "error_frames", "cause": str(info["error"])}
        self._frame[:] = obs["pov"]
        return {"done": bool(done)}


def failure(kind: str, error: Exception) -> dict[str, Any]:
    traceback.print_exc()
    # MineRL puts the game's whole log into some of its errors, with the cause at the end.
    return {"fault": kind, "cause": f"{type(error).__name__}: {str(error).strip()[-500:]}"}


def serve(env_id: str, connection: Connection, memory: mmap.mmap) -> None:
    game = None
    with suppress(EOFError, ConnectionError):
        while True:
            verb, arguments = json.loads(connection.recv_bytes())
            try:
                game = game or Game(env_id, memory)
                reply = getattr(game, verb)(**arguments)
            except Exception as error:  # a dying game makes MineRL raise nearly anything
                reply = failure("crashes" if game else "unusable", error)
            connection.send_bytes(json.dumps(reply).encode())
    if game:
        game.env.close()


if __name__ == "__main__":
    serve(sys.argv[3], Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), 0))
