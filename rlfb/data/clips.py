"""Clips: short stretches of one episode, and the pairs of them that a teacher compares."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from rlfb.data.history import NEXT, SCORE, History, was_lost
from rlfb.data.transitions import Transitions, is_obs_column

REPLAY_SEED, REPLAY_ACTIONS = "replay.seed", "replay.actions"
"""In a clip that a person is to watch: its episode's seed, and the actions that came before it."""
REPLAY_VIDEO = "replay.video"
"""In their place, if the env cannot be played again: an mp4 with a frame for each step."""


class Choice(StrEnum):
    FIRST = "first"
    SECOND = "second"
    TIE = "tie"
    SKIP = "skip"


class Span(NamedTuple):
    """Consecutive steps of one episode in the history: times `start` to `stop - 1` of one env."""

    env: int
    start: int
    stop: int
    terminated: bool
    """Whether its last step is a termination."""
    finished: bool
    """Whether its last step ends the episode, in either way."""

    @property
    def length(self) -> int:
        return self.stop - self.start

    def cut(self, start: int, length: int) -> Span:
        stop = min(start + length, self.stop)
        return Span(self.env, start, stop, self.terminated and stop == self.stop, self.finished and stop == self.stop)


def episodes(history: History, start: int) -> list[Span]:
    """The history from this time on, split at every reset. An episode that was cut by a lost step ends before it."""
    start = max(start, history.start)
    recent = history.at(*history.index(start))
    done, terminated, lost = (a.reshape(-1, history.n_envs) for a in (recent.done, recent.terminated, was_lost(recent)))
    spans = []
    for env in range(history.n_envs):
        stops = np.union1d(np.flatnonzero(done[:, env]) + 1, [len(done)]).tolist()
        for first, stop in zip([0, *stops], stops, strict=False):
            last = stop - 1, env
            spans.append(
                Span(env, start + first, start + stop - int(lost[last]), bool(terminated[last]), bool(done[last]))
            )
    return [span for span in spans if span.length]


def step_weights(span: Span, length: int, holds_last_state: bool) -> np.ndarray:
    """How much each of `length` slots counts in a clip's return.

    Slots after the episode's end count nothing, unless the last state holds: then its step counts for them too.
    """
    weights = (np.arange(length) < span.length).astype(np.float32)
    if span.terminated and holds_last_state:
        weights[span.length - 1] += length - span.length
    return weights


def padded_index(spans: list[Span], length: int) -> tuple[np.ndarray, np.ndarray]:
    """Time and env of `length` slots per span, flattened; a short span repeats its last step."""
    envs, starts, stops = np.array([span[:3] for span in spans]).T
    return np.minimum(starts[:, None] + np.arange(length), stops[:, None] - 1).ravel(), envs.repeat(length)


@dataclass(frozen=True)
class Clip:
    arrays: dict[str, np.ndarray]
    """The history's columns; observations have one more row, for the last step's `next_obs`. Also `weights`."""

    @classmethod
    def copy_of(cls, history: History, span: Span, weights: np.ndarray) -> Clip:
        times, envs = padded_index([span], span.length)
        arrays = {"weights": weights}
        for name in history.names():
            if is_obs_column(name):
                last = history.read(NEXT + name, times[-1:], envs[-1:])
                arrays[name] = np.concatenate([history.read(name, times, envs), last])
            elif not is_obs_column(name, "next_obs") and name != SCORE:
                arrays[name] = history.read(name, times, envs)
        return cls(arrays)

    @property
    def weights(self) -> np.ndarray:
        """See `step_weights`."""
        return self.arrays["weights"]

    def _column(self, name: str) -> np.ndarray:
        if name.startswith(NEXT):
            return self.arrays[name.removeprefix(NEXT)][1:]
        return self.arrays[name][: len(self.arrays["action"])]

    @property
    def steps(self) -> Transitions:
        names = [*self.arrays, *(NEXT + name for name in self.arrays if is_obs_column(name))]
        others = ("weights", REPLAY_SEED, REPLAY_ACTIONS, REPLAY_VIDEO)
        return Transitions({name: self._column(name) for name in names if name not in others})

    def padded(self, name: str) -> np.ndarray:
        """A column with one row per weight: a short clip repeats its last step."""
        column = self._column(name)
        is_whole = len(column) == len(self.weights)
        return column if is_whole else column.take(np.arange(len(self.weights)), axis=0, mode="clip")

    def total(self, per_step: np.ndarray) -> float:
        """The clip's return under these rewards, one for each of its `steps`."""
        return float(per_step @ self.weights[: len(per_step)])


class Query(NamedTuple):
    id: int
    first: Clip
    second: Clip
