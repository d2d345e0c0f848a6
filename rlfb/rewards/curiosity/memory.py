"""Episodic memories, one per env, and the rules that turn their scores into one similarity."""

from typing import Literal

import numpy as np

Aggregation = Literal["percentile", "max", "nth_largest", "relative_count"]
Replacement = Literal["fifo", "random"]
PERCENTILE, NTH = 0.9, 10


def similarity(scores: np.ndarray, sizes: np.ndarray, aggregation: Aggregation) -> np.ndarray:
    """One number per row of `scores` [envs, slots], of which only the first `sizes` count. Each size is at least 1."""
    scores = np.where(np.arange(scores.shape[1]) < sizes[:, None], scores, -1)
    if aggregation == "relative_count":
        return (scores > 0.5).sum(1) / sizes
    falling, rows = -np.sort(-scores, axis=1), np.arange(len(sizes))
    if aggregation == "max":
        return falling[:, 0]
    if aggregation == "nth_largest":
        return falling[rows, np.minimum(sizes, NTH) - 1]
    share, rank = np.modf((1 - PERCENTILE) * (sizes - 1))
    above, below = (falling[rows, np.minimum(rank.astype(int) + step, sizes - 1)] for step in (0, 1))
    return above + share * (below - above)


class Slots:
    """Where each env's next entry goes, in arrays of [envs, capacity, ...]."""

    def __init__(self, n_envs: int, capacity: int, replacement: Replacement, rng: np.random.Generator) -> None:
        self.capacity, self._replacement, self.rng = capacity, replacement, rng
        self.n_added = np.zeros(n_envs, np.int64)

    @property
    def sizes(self) -> np.ndarray:
        return np.minimum(self.n_added, self.capacity)

    def take(self, rows: np.ndarray) -> np.ndarray:
        slots = self.n_added[rows] % self.capacity
        if self._replacement == "random":
            is_full = self.n_added[rows] >= self.capacity
            slots[is_full] = self.rng.integers(self.capacity, size=is_full.sum())
        self.n_added[rows] += 1
        return slots
