"""One engine. This script runs under DeepMind Lab's interpreter, so it must suit Python 3.7 and cannot import rlfb.

Each JSON request gets one JSON reply. The newest picture is in the shared memory.
"""

from __future__ import annotations

import json
import mmap
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

FRAME_SHAPE = (120, 160, 3)
VIEW, POSITION, MAP_AGE = "DEBUG.CAMERA.PLAYER_VIEW_NO_RETICLE", "DEBUG.POS.TRANS", "MAP_FRAME_NUMBER"


class Engine:
    def __init__(self, level: str, memory: mmap.mmap) -> None:
        self._level, self._memory = level, memory
        self._lab: Any = None
        self._config: dict[str, str] = {}

    def load(self, config: dict[str, str], renderer: str) -> dict[str, Any]:
        """The engine takes its settings, `mixerSeed` among them, only as it is made."""
        import deepmind_lab  # type: ignore[import-not-found]

        if config != self._config:
            self.close()
            self._lab = deepmind_lab.Lab(self._level, [VIEW, POSITION, MAP_AGE], config=config, renderer=renderer)
            self._config = config
        return {}

    def reset(self, seed: int, **settings: Any) -> dict[str, Any]:
        self.load(**settings)
        self._lab.reset(episode=0, seed=seed)  # left to count, the episode's number could decide its start too
        return self._look()

    def step(self, controls: list[int], frames: list[int]) -> dict[str, Any]:
        """Holds the controls for each number of frames in turn, and looks after each."""
        import numpy as np

        reward, seen = 0.0, {}
        for n_frames in frames:
            reward += self._lab.step(np.array(controls, np.intc), num_steps=n_frames)
            if not self._lab.is_running():  # it then refuses to be looked at
                break
            seen = self._look()
        return {"reward": reward, "ended": not self._lab.is_running(), **seen}

    def _look(self) -> dict[str, Any]:
        seen = self._lab.observations()
        self._memory[:] = seen[VIEW].transpose(1, 2, 0).tobytes()
        return {"position": seen[POSITION].tolist(), "map_age": float(seen[MAP_AGE][0])}

    def close(self) -> None:
        if self._lab is not None:
            self._lab.close()


def serve(engine: Engine, connection: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            verb, arguments = json.loads(connection.recv_bytes())
            try:
                reply = getattr(engine, verb)(**arguments)
            except Exception as error:
                kind = "unusable" if isinstance(error, ImportError) else "crashes"
                reply = {"fault": kind, "cause": f"{type(error).__name__}: {str(error)[:500]}"}
            connection.send_bytes(json.dumps(reply).encode())
    engine.close()


if __name__ == "__main__":
    # The engine compiles each map in a temporary folder. The one that this starts in is removed however it ends.
    os.environ["TMPDIR"] = os.environ["TEST_TMPDIR"] = str(Path.cwd())
    serve(Engine(sys.argv[3], mmap.mmap(int(sys.argv[2]), 0)), Connection(int(sys.argv[1])))
