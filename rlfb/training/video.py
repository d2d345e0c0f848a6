"""Pictures of a policy at play: H.264 files and a live window."""

import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from rlfb.config.schema import EvalSettings
from rlfb.data.video import enlarged, has_display, prepare_rendering, write_video
from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor
from rlfb.protocols import Envs, Reward, Task
from rlfb.training.bonus_plot import WithBonus
from rlfb.training.evaluation import play, start_seeds
from rlfb.training.randomness import separate_stream

MIN_SIDE = 128
MAX_GRID_WIDTH = 1920
"""The encoder holds dozens of frames, so a wider grid's pictures are shrunk."""
ENOUGH_FPS = 25
"""An env that has twice as many steps a second, or more, is not drawn at each of them."""


def _stride(task: Task) -> int:
    return max(int(task.fps / ENOUGH_FPS), 1)


def frames(
    envs: Envs, actor: Actor, settings: EvalSettings, seeds: np.ndarray, max_steps: int, stride: int
) -> Iterator[np.ndarray]:
    """These episodes side by side in a grid, at every `stride`-th step. One that has ended keeps its last picture."""
    n_columns, grid = math.ceil(math.sqrt(len(seeds))), None
    for t, (rows, step) in enumerate(play(envs, actor, seeds, settings.deterministic, max_steps)):
        drawn = rows if step is None or t % stride == 0 or t == max_steps else rows[step.terminated | step.truncated]
        for row in drawn:
            picture = envs.render(row)
            if n_columns > 1 and (factor := math.ceil(n_columns * picture.shape[1] / MAX_GRID_WIDTH)) > 1:
                picture = np.asarray(Image.fromarray(picture).reduce(factor))
            height, width, _ = picture.shape
            if grid is None:
                grid = np.zeros((math.ceil(len(seeds) / n_columns) * height, n_columns * width, 3), np.uint8)
            top, left = row // n_columns * height, row % n_columns * width
            grid[top : top + height, left : left + width] = picture
        assert grid is not None
        if len(drawn) == len(rows):
            yield enlarged(grid, MIN_SIDE)


def record(
    path: Path,
    task: Task,
    actor: Actor,
    settings: EvalSettings,
    n_episodes: int,
    max_steps: int,
    reward: Reward | None = None,
) -> dict[str, int]:
    """Film the first evaluation episodes, with the reward beneath if it is a bonus. Returns the envs' faults."""
    prepare_rendering()
    with separate_stream(settings.seed), closing(task.make(n_episodes, render=True)) as envs:
        shown = WithBonus(envs, reward) if reward and reward.watcher() else envs
        pictures = frames(shown, actor, settings, start_seeds(settings, n_episodes), max_steps, _stride(task))
        write_video(path, pictures, task.fps / _stride(task))
        return envs.faults()


def _episodes(task: Task, actor: Actor, settings: EvalSettings, n_episodes: int) -> Generator[tuple[int, np.ndarray]]:
    """One after another: the episode's number, and a picture."""
    with separate_stream(settings.seed), closing(task.make(1, render=True)) as envs:
        for number, seed in enumerate(start_seeds(settings, n_episodes), start=1):
            for picture in frames(envs, actor, settings, np.array([seed]), settings.max_steps, _stride(task)):
                yield number, picture


def watch(task: Task, actor: Actor, settings: EvalSettings, n_episodes: int) -> None:
    """Show evaluation episodes one after another in a window, until they end or it is closed."""
    if not has_display() and "SDL_VIDEODRIVER" not in os.environ:
        raise RlfbError("--watch needs a display, and there is none. `rlfb record` writes a video instead.")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    clock = pygame.time.Clock()
    with closing(_episodes(task, actor, settings, n_episodes)) as pictures:
        for number, picture in pictures:
            pygame.display.init()  # an env that draws with pygame shuts it down when it closes
            image = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            image = pygame.transform.scale_by(image, max(512 // max(image.get_size()), 1))
            window = pygame.display.get_surface() or pygame.display.set_mode(image.get_size())
            pygame.display.set_caption(f"rlfb: episode {number} of {n_episodes}")
            window.blit(image, (0, 0))
            pygame.display.flip()
            if pygame.event.get(pygame.QUIT):
                return
            clock.tick(task.fps / _stride(task))
