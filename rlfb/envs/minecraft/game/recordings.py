"""A folder of BASALT recordings, each an `.mp4` beside a `.jsonl`, read a frame at a time."""

import logging
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from rlfb.data.episodes import Episode, Episodes
from rlfb.data.spaces import Obs
from rlfb.data.video import read_video
from rlfb.envs.minecraft.game.controls import read_controls
from rlfb.envs.minecraft.game.pictures import squeezed
from rlfb.policies.vpt.actions import STILL

log = logging.getLogger(__name__)

SCREEN_HEIGHT = 720
MOST_WARNINGS = 10
_IDLE = (STILL, 0, 0)
_ARROW = np.array([[0, 0], [0, 14], [3, 11], [6, 15], [8, 14], [6, 10], [10, 10]], np.int32)


def find_recordings(folder: Path) -> list[Path]:
    """The video's path for each recording under the folder, also for those that lack it."""
    paths = (path for path in folder.rglob("[!.]*") if path.suffix in (".mp4", ".jsonl"))
    return sorted({path.with_suffix(".mp4") for path in paths})


def draw_cursor(frame: np.ndarray, cursor: np.ndarray) -> None:
    """The game draws one while a GUI is open, but the videos lack it. What is off the screen is left out."""
    corner = (cursor * len(frame) / SCREEN_HEIGHT).clip(-(2**15), 2**15).astype(np.int32)
    cv2.fillPoly(frame, [_ARROW + corner], (255, 255, 255))
    cv2.polylines(frame, [_ARROW + corner], True, (0, 0, 0))


class Recordings(Episodes):
    """Each file is an episode."""

    def __init__(self, videos: list[Path], side: int) -> None:
        self._videos, self._side = videos, side
        self._broken: set[int] = set()
        self._bad_lines: dict[int, int] = {}
        for number, video in enumerate(videos):
            if missing := [path for path in (video, video.with_suffix(".jsonl")) if not path.is_file()]:
                self._give_up(number, f"its {missing[0].suffix} is missing")

    def __len__(self) -> int:
        return len(self._videos)

    def _give_up(self, number: int, cause: object) -> None:
        if number not in self._broken and len(self._broken) < MOST_WARNINGS:
            log.warning(f"The recording {self._videos[number].with_suffix('')} is skipped: {cause}.")
        self._broken.add(number)

    def read(self, number: int, with_idle: bool) -> Episode | None:
        if number in self._broken:
            return None
        try:
            frames, actions, cursors, self._bad_lines[number] = read_controls(
                self._videos[number].with_suffix(".jsonl")
            )
        except (OSError, ValueError) as error:
            self._give_up(number, error)
            return None
        # Judged on the action that the policy would learn, so a scroll is not idle and a mouse tremor is.
        kept = with_idle | (actions != _IDLE).any(axis=1)
        return Episode(actions[kept], self._pictures(number, frames[kept], cursors[kept]))

    def _pictures(self, number: int, kept: np.ndarray, cursors: np.ndarray) -> Generator[Obs]:
        try:
            with self._videos[number].open("rb") as file, closing(read_video(file, set(kept.tolist()))) as frames:
                for cursor, frame in zip(cursors, frames, strict=False):
                    if not np.isnan(cursor[0]):
                        draw_cursor(frame, cursor)
                    yield {"pov": squeezed(frame, self._side)}
        except (OSError, ValueError) as error:
            self._give_up(number, f"its .mp4 is damaged ({error})")

    def skipped(self) -> dict[str, dict[int, int]]:
        return {"recordings": dict.fromkeys(self._broken, 1), "lines": self._bad_lines}
