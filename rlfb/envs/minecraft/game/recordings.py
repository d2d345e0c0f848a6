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
        self._broken: set[Path] = set()
        self._bad_lines: dict[Path, int] = {}
        for video in videos:
            if missing := [path for path in (video, video.with_suffix(".jsonl")) if not path.is_file()]:
                self._give_up(video, f"its {missing[0].suffix} is missing")

    def __len__(self) -> int:
        return len(self._videos)

    def _give_up(self, video: Path, cause: object) -> None:
        if video not in self._broken and len(self._broken) < MOST_WARNINGS:
            log.warning(f"The recording {video.with_suffix('')} is skipped: {cause}.")
        self._broken.add(video)

    def read(self, number: int, with_idle: bool) -> Episode | None:
        if (video := self._videos[number]) in self._broken:
            return None
        try:
            frames, actions, cursors, self._bad_lines[video] = read_controls(video.with_suffix(".jsonl"))
        except (OSError, ValueError) as error:
            self._give_up(video, error)
            return None
        # Judged on the action that the policy would learn, so a scroll is not idle and a mouse tremor is.
        kept = with_idle | (actions != _IDLE).any(axis=1)
        return Episode(actions[kept], self._pictures(video, frames[kept], cursors[kept]))

    def _pictures(self, video: Path, numbers: np.ndarray, cursors: np.ndarray) -> Generator[Obs]:
        try:
            with video.open("rb") as file, closing(read_video(file, set(numbers.tolist()))) as frames:
                for cursor, frame in zip(cursors, frames, strict=False):
                    if not np.isnan(cursor[0]):
                        draw_cursor(frame, cursor)
                    yield {"pov": squeezed(frame, self._side)}
        except (OSError, ValueError) as error:
            self._give_up(video, f"its .mp4 is damaged ({error})")

    def faults(self) -> dict[str, int]:
        return {"skipped_recordings": len(self._broken), "skipped_lines": sum(self._bad_lines.values())}
