"""Pictures of a policy at play: H.264 files and a live window."""

import itertools
import math
import os
import sys
from collections.abc import Generator, Iterable
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np

from rlfb.config.schema import EvalSettings
from rlfb.data.files import replacing
from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor
from rlfb.protocols import Task
from rlfb.training.evaluation import play, start_seeds
from rlfb.training.randomness import separate_stream

MIN_SIDE = 128
"""Smaller pictures are enlarged: colour subsampling would smear them."""


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def frames(
    task: Task, actor: Actor, settings: EvalSettings, seeds: np.ndarray, max_steps: int
) -> Generator[np.ndarray]:
    """These episodes side by side in a grid. One that has ended stays on its last picture."""
    n_columns = math.ceil(math.sqrt(len(seeds)))
    with separate_stream(settings.seed), closing(task.make(len(seeds), render=True)) as envs:
        grid = None
        for rows, _ in play(envs, actor, seeds, settings.deterministic, max_steps):
            for row in rows:
                picture = envs.render(row)
                height, width, _ = picture.shape
                if grid is None:
                    grid = np.zeros((math.ceil(len(seeds) / n_columns) * height, n_columns * width, 3), np.uint8)
                top, left = row // n_columns * height, row % n_columns * width
                grid[top : top + height, left : left + width] = picture
            assert grid is not None
            zoom = math.ceil(MIN_SIDE / min(grid.shape[:2]))
            yield grid.repeat(zoom, axis=0).repeat(zoom, axis=1) if zoom > 1 else grid


def write_video(path: Path, pictures: Iterable[np.ndarray], fps: float) -> None:
    """An H.264 mp4 that browsers play. Frames are encoded as they come."""
    import av

    pictures = iter(pictures)
    first = next(pictures)
    padding = ((0, first.shape[0] % 2), (0, first.shape[1] % 2), (0, 0))  # yuv420p needs even sides
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(path) as partial,
        av.open(str(partial), "w", format="mp4", options={"movflags": "+faststart"}) as container,
    ):
        height, width, _ = np.pad(first, padding).shape
        rate, layout = Fraction(fps).limit_denominator(100), {"width": width, "height": height, "pix_fmt": "yuv420p"}
        stream = container.add_stream("libx264", rate, {"preset": "veryfast"}, **layout)
        for picture in itertools.chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.pad(picture, padding, "edge"), "rgb24")))
        container.mux(stream.encode())


def record(path: Path, task: Task, actor: Actor, settings: EvalSettings, n_episodes: int, max_steps: int) -> None:
    """Film the first evaluation episodes."""
    if not has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame complains while it looks for one
    with closing(frames(task, actor, settings, start_seeds(settings, n_episodes), max_steps)) as pictures:
        write_video(path, pictures, task.fps)


def watch(task: Task, actor: Actor, settings: EvalSettings, n_episodes: int) -> None:
    """Show evaluation episodes one after another in a window, until they end or it is closed."""
    if not has_display() and "SDL_VIDEODRIVER" not in os.environ:
        raise RlfbError("--watch needs a display, and there is none. `rlfb record` writes a video instead.")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    clock = pygame.time.Clock()
    for number, seed in enumerate(start_seeds(settings, n_episodes), start=1):
        for picture in frames(task, actor, settings, np.array([seed]), settings.max_steps):
            pygame.display.init()  # an env that draws with pygame shuts it down when it closes
            image = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            image = pygame.transform.scale_by(image, max(512 // max(image.get_size()), 1))
            window = pygame.display.get_surface() or pygame.display.set_mode(image.get_size())
            pygame.display.set_caption(f"rlfb: episode {number} of {n_episodes}")
            window.blit(image, (0, 0))
            pygame.display.flip()
            if pygame.event.get(pygame.QUIT):
                return
            clock.tick(task.fps)
