"""PEBBLE's pre-training: until there are labels, the agent is paid for reaching states unlike those it has seen."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlfb.data.history import History
from rlfb.data.spaces import leaves
from rlfb.data.transitions import Transitions
from rlfb.data.vectors import as_one_vector

N_REFRESHES = 20
MOST_STATES = 10_000
ROWS_PER_PASS = 512


def neighbour_distances(states: np.ndarray, stored: np.ndarray, k: int) -> np.ndarray:
    """From each state [N, D] to its kth nearest of `stored` [M, D], not counting the nearest, which is itself."""
    others, rank = torch.tensor(stored), min(k + 1, len(stored))
    parts = torch.tensor(states).split(ROWS_PER_PASS)
    return torch.cat([torch.cdist(part, others).topk(rank, largest=False).values[:, -1] for part in parts]).numpy()


class Novelty:
    """The distance to the kth nearest stored state, over the deviation of that distance.

    The stored states are read `N_REFRESHES` times in `n_steps` env steps, so that scores hold in between.
    """

    def __init__(self, observation_space: spaces.Space, k: int, n_steps: int) -> None:
        self._columns, self._k, self._every = leaves(observation_space), k, n_steps / N_REFRESHES
        self._stored: np.ndarray | None = None
        self._deviation, self._next_refresh = 1.0, 0.0

    def refresh(self, history: History) -> bool:
        """Returns whether scores have changed."""
        if (env_steps := history.stop * history.n_envs) < self._next_refresh:
            return False
        states = as_one_vector(history.at(*history.index(0)).columns, self._columns)
        self._stored, self._next_refresh = states[:: -(-len(states) // MOST_STATES)], env_steps + self._every
        self._deviation = float(neighbour_distances(self._stored, self._stored, self._k).std()) or 1.0
        return True

    def score(self, batch: Transitions) -> np.ndarray:
        if self._stored is None:
            return np.zeros(len(batch), np.float32)
        return neighbour_distances(as_one_vector(batch.columns, self._columns), self._stored, self._k) / self._deviation

    def state_dict(self) -> dict[str, Any]:
        return {"stored": self._stored, "deviation": self._deviation, "next_refresh": self._next_refresh}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._stored, self._deviation, self._next_refresh = state["stored"], state["deviation"], state["next_refresh"]
