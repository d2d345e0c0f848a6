"""Full-size frames of an env that cannot be played again, kept compressed on disk until clips are cut from them."""

import math
import tempfile
from collections import deque
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np

from rlfb.data.clips import REPLAY_VIDEO, Span
from rlfb.data.history import FRAME
from rlfb.data.transitions import Transitions
from rlfb.data.video import video_bytes

JPEG_QUALITY = 90
REELS_PER_WINDOW = 4


class Footage:
    """JPEGs of the last `window` vector steps, with the methods of `ActionLog`.

    They are in a few nameless files, which end with the process. So a resumed run begins with none.
    """

    def __init__(self, folder: Path, window: int, fps: float) -> None:
        self._folder, self._fps, self._steps_per_reel = folder, fps, math.ceil(window / REELS_PER_WINDOW)
        self._reels: deque[IO[bytes]] = deque()
        self._places: deque[list[tuple[IO[bytes], int, int]]] = deque()
        """By step and env: the file, the offset and the size."""

    def add(self, step: Transitions) -> None:
        if len(self._places) % self._steps_per_reel == 0:
            if len(self._reels) > REELS_PER_WINDOW:
                self._reels.popleft().close()
                for _ in range(self._steps_per_reel):
                    self._places.popleft()
            self._reels.append(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
        reel, places = self._reels[-1], []
        for frame in step.extra(FRAME):
            _, jpeg = cv2.imencode(
                ".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
            )
            places.append((reel, reel.seek(0, 2), reel.write(jpeg.data)))
        self._places.append(places)

    def reach(self, env: int) -> int:
        return len(self._places)

    def _frame(self, age: int, env: int) -> np.ndarray:
        reel, offset, size = self._places[-age][env]
        reel.seek(offset)
        picture: Any = cv2.imdecode(np.frombuffer(reel.read(size), np.uint8), cv2.IMREAD_COLOR)
        return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)

    def for_clip(self, span: Span, now: int) -> dict[str, np.ndarray]:
        frames = (self._frame(now - time, span.env) for time in range(span.start, span.stop))
        return {REPLAY_VIDEO: np.frombuffer(video_bytes(frames, self._fps), np.uint8)}

    def state_dict(self) -> None:
        return None

    def load_state_dict(self, state: Any) -> None:
        pass

    def close(self) -> None:
        for reel in self._reels:
            reel.close()
