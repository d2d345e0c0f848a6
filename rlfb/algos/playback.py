"""Demonstrations in the place of envs, so that cloning records them as it would a player."""

import itertools
from collections.abc import Generator
from contextlib import closing
from functools import lru_cache
from typing import Any

import numpy as np

from rlfb.data.episodes import Episode, Episodes
from rlfb.data.nested import merged
from rlfb.data.spaces import Obs
from rlfb.errors import RlfbError
from rlfb.protocols import Envs, Step

Moment = tuple[np.ndarray, Obs]


@lru_cache(maxsize=1)
def _order(n_episodes: int, seed: int, n_passes: int) -> np.ndarray:
    return np.random.default_rng([seed, 9, n_passes]).permutation(n_episodes)


def _moments(episode: Episode, start: int) -> Generator[Moment]:
    with closing(episode.observations) as observations:
        yield from itertools.islice(zip(episode.actions, observations, strict=False), start, None)


class Playback(Envs):
    """Each row plays one episode after another. They are dealt in a new random order for each pass over them."""

    def __init__(self, episodes: Episodes, where: str, seed: int) -> None:
        self._episodes, self._where, self._seed, self._n_dealt = episodes, where, seed, 0
        self._playing: dict[int, Generator[Moment]] = {}
        self._moments: dict[int, Moment] = {}
        self._places: dict[int, list[int]] = {}
        """By row: the episode's number, and the step in it."""
        self._counted: dict[str, dict[int, int]] = {}
        """What had been skipped before a resume, which the run has counted already."""

    @property
    def passes(self) -> float:
        """How often the episodes have been begun, on average."""
        return self._n_dealt / len(self._episodes)

    def _deal(self, row: int) -> None:
        for _ in range(2 * len(self._episodes)):  # so many include a whole pass
            n_passes, place = divmod(self._n_dealt, len(self._episodes))
            self._n_dealt += 1
            if self._open(row, int(_order(len(self._episodes), self._seed, n_passes)[place]), 0):
                return
        raise RlfbError(f"The demonstrations {self._where} have no step that can be used.")

    def _open(self, row: int, number: int, start: int) -> bool:
        if not (episode := self._episodes.read(number, with_idle=False)):
            return False
        self._playing[row], self._places[row] = _moments(episode, start), [number, start - 1]
        return self._advance(row)

    def _advance(self, row: int) -> bool:
        if moment := next(self._playing[row], None):
            self._moments[row] = moment
            self._places[row][1] += 1
        return moment is not None

    def _obs(self, rows: np.ndarray) -> Obs:
        seen: list[Any] = [self._moments[row][1] for row in rows]
        if isinstance(seen[0], dict):
            return {key: np.array([obs[key] for obs in seen]) for key in seen[0]}
        return np.array(seen)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Obs:
        for row in rows.tolist():
            self._deal(row)
        return self._obs(rows)

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        """Cloning reads no outcome, so an episode's last observation is only repeated."""
        has_ended = np.array([not self._advance(row) for row in rows.tolist()])
        return Step(self._obs(rows), np.zeros(len(rows)), np.zeros(len(rows), bool), has_ended)

    def actions(self) -> np.ndarray:
        """What the demonstrator did next, in every row."""
        return np.array([self._moments[row][0] for row in range(len(self._moments))])

    def render(self, row: int) -> np.ndarray:
        raise NotImplementedError

    def faults(self) -> dict[str, int]:
        return {
            f"skipped_{kind}": sum(n for number, n in counts.items() if number not in self._counted.get(kind, ()))
            for kind, counts in self._episodes.skipped().items()
        }

    def state_dict(self) -> dict[str, Any]:
        counted = merged(self._counted, self._episodes.skipped())
        return {"n_episodes": len(self._episodes), "n_dealt": self._n_dealt, "places": self._places, "counted": counted}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._n_dealt, self._counted = state["n_dealt"], state["counted"]
        is_same = state["n_episodes"] == len(self._episodes)
        if not (is_same and all(self._open(row, *place) for row, place in state["places"].items())):
            raise RlfbError(f"The demonstrations {self._where} have changed since this run began.")
