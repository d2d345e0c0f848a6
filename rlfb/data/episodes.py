"""Demonstrations as episodes that are read in order, so that they need not fit in memory."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from rlfb.data.demonstrations import Demonstrations
from rlfb.data.spaces import Obs, take
from rlfb.errors import RlfbError


class Episode(NamedTuple):
    actions: np.ndarray
    observations: Generator[Obs]
    """The one before each action. A damaged file ends them early."""


class Episodes(ABC):
    are_sequences = True
    """If not, each episode is one loose step."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, number: int, with_idle: bool) -> Episode | None:
        """None if it cannot be used. Without `with_idle`, it may leave out steps in which nothing was done."""

    def skipped(self) -> dict[str, dict[int, int]]:
        """Counts of what could not be read so far, by kind and by episode."""
        return {}


class LoadedEpisodes(Episodes):
    def __init__(self, demonstrations: Demonstrations) -> None:
        if not demonstrations.has_actions:
            raise RlfbError(f"The demonstrations {demonstrations.path} have no actions.")
        self._demonstrations, self.are_sequences = demonstrations, demonstrations.has_episodes

    def __len__(self) -> int:
        return self._demonstrations.n_episodes

    def read(self, number: int, with_idle: bool) -> Episode | None:
        steps = self._demonstrations.at(self._demonstrations.steps_of(number))
        obs = steps.obs
        return Episode(steps.action, (take(obs, t) for t in range(len(steps))))
