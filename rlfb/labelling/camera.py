"""Filming stored clips, by playing their episodes again, unless they bring their own video."""

import io
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rlfb.data.clips import REPLAY_ACTIONS, REPLAY_SEED, REPLAY_VIDEO, Clip
from rlfb.data.labels import TRACE, LabelStore
from rlfb.data.spaces import Obs, channels_first, is_image, leaves
from rlfb.data.transitions import obs_columns
from rlfb.data.video import enlarged, prepare_rendering, read_video, video_bytes, write_video
from rlfb.errors import ConfigError, RlfbError, suggest
from rlfb.protocols import Task
from rlfb.training.playing import joined, play_randomly
from rlfb.training.randomness import separate_stream

LEAST_SIDE, TEST_STEPS = 256, 20
_ROWS = np.zeros(1, int)


def from_the_start(seed: int, actions: np.ndarray) -> dict[str, np.ndarray]:
    """The columns by which a clip is replayed if it begins with its episode."""
    return {REPLAY_SEED: np.array([seed]), REPLAY_ACTIONS: actions[:0]}


class _Diverged(RlfbError):
    pass


class Camera:
    """Every replayed observation is checked against the stored one, so a film is exactly the clip.

    An env that cannot render, or does not repeat, is shown by its image observation if it has one.
    """

    def __init__(self, task: Task, views: Sequence[str]) -> None:
        for view in views:
            if view not in task.views:
                raise ConfigError(f"This env has no view called {view}. {suggest(view, task.views)}")
        prepare_rendering()
        self.task, self.views = task, list(views)
        self._image = next((name for name, leaf in leaves(task.observation_space).items() if is_image(leaf)), None)
        self._envs = task.make(1, render=True)
        self._replays = not task.is_external and self._can_replay()

    def _can_replay(self) -> bool:
        try:
            with separate_stream(0):
                clip = self._random_clip()
            with separate_stream(1):
                for _ in self._replay(clip):
                    self._envs.render(0)
        except Exception as error:  # any renderer, failing in any way
            if self._image:
                return False
            self.close()
            raise ConfigError(
                f"People cannot be shown this env, and it has no image observation: {error}. It needs rgb_array among "
                'its metadata["render_modes"], and must draw all random numbers from self.np_random.'
            ) from error
        return True

    def _random_clip(self) -> Clip:
        arrays = joined(play_randomly(self.task, self._envs, 0, TEST_STEPS))
        return Clip(arrays | from_the_start(0, arrays["action"]))

    def _replay(self, clip: Clip) -> Iterator[None]:
        """Stops at each of the clip's observations, the one after its last step included."""
        obs: Obs = self._envs.reset(_ROWS, clip.arrays[REPLAY_SEED])
        for action in clip.arrays[REPLAY_ACTIONS]:
            obs = self._envs.step(_ROWS, action[None]).obs
        for t, action in enumerate(itertools.chain(clip.arrays["action"], [None])):
            if not all(
                np.allclose(v[0], clip.arrays[name][t], atol=1e-5) for name, v in obs_columns("obs", obs).items()
            ):
                raise _Diverged("the same seed and actions do not give the same episode")
            yield
            obs = obs if action is None else self._envs.step(_ROWS, action[None]).obs

    def _pictures(self, clip: Clip, view: str) -> Iterator[np.ndarray]:
        if REPLAY_VIDEO in clip.arrays:
            return read_video(io.BytesIO(clip.arrays[REPLAY_VIDEO].tobytes()))
        if self._replays:
            return (self._envs.render_view(0, view) for _ in self._replay(clip))
        frames = channels_first(clip.arrays[str(self._image)])
        # The newest of a stack comes last; only whole sets of three channels can be colour.
        return iter(frames[:, [-3, -2, -1] if frames.shape[1] % 3 == 0 else [-1] * 3].transpose(0, 2, 3, 1))

    def _shoot[Film](self, clip: Clip, view: str, encode: Callable[[Iterator[np.ndarray], float], Film]) -> Film:
        try:
            with separate_stream(0):
                return encode((enlarged(p, LEAST_SIDE) for p in self._pictures(clip, view)), self.task.fps)
        except _Diverged as error:
            if not self._image:
                raise RlfbError(f"A clip cannot be filmed: {error}. The env must draw only from its seed.") from error
            self._replays = False
            return self._shoot(clip, view, encode)

    def write(self, path: Path, clip: Clip, view: str) -> None:
        self._shoot(clip, view, partial(write_video, path))

    def film(self, clip: Clip) -> dict[str, bytes]:
        """An mp4 for each view, and the env's trace."""
        own = clip.arrays.get(REPLAY_VIDEO)
        films = {view: self._shoot(clip, view, video_bytes) if own is None else own.tobytes() for view in self.views}
        return films | {TRACE: json.dumps(self._envs.trace(0) if self._replays else None).encode()}

    def film_all(self, store: LabelStore, is_stopping: Callable[[], bool] = lambda: False) -> None:
        for number in itertools.takewhile(lambda _: not is_stopping(), store.unfilmed()):
            store.add_films(number, [self.film(clip) for clip in store.query(number)[1:]])

    def close(self) -> None:
        self._envs.close()
