"""Training pairs for the reachability network, drawn from within one episode."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

Sampler = Literal["disjoint", "stride_5", "stride_k", "balanced", "across"]
"""The published v1 to v4, and one that draws only near pairs, since its far ones are made of two near ones."""
STEPS_PER_PAIR = 4
"""With `across`; the published samplers give about as many."""


def _walked(length: int, sampler: Sampler, k: int, gap: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    anchor = 0
    while True:
        distance = int(rng.integers(1, k + 1))
        stride = distance if sampler == "disjoint" else int(rng.integers(1, (5 if sampler == "stride_5" else k) + 1))
        if max(anchor + distance, anchor + stride + 1) >= length:
            return
        if rng.random() < 0.5:
            yield (anchor, anchor + distance) if rng.random() < 0.5 else (anchor + distance, anchor)
        else:
            n_before, n_after = max(anchor - gap, 0), max(length - 1 - anchor - gap, 0)
            if n_before + n_after < 2:
                return
            choice = int(rng.integers(n_before + n_after))
            yield anchor, choice if choice < n_before else length - n_after + choice - n_before
        anchor += stride + 1


def _distinct(length: int, distances: np.ndarray, n_pairs: int, rng: np.random.Generator) -> np.ndarray:
    """Uniformly among the pairs that are one of `distances` apart, each in either order."""
    ends = np.cumsum(length - distances)
    numbers = rng.choice(ends[-1], n_pairs, replace=False)
    which = np.searchsorted(ends, numbers, side="right")
    earlier = ends[which] - 1 - numbers
    return rng.permuted(np.stack([earlier, earlier + distances[which]], axis=1), axis=1)


def draw_pairs(length: int, sampler: Sampler, k: int, gap: int, rng: np.random.Generator) -> np.ndarray:
    """Steps of an episode, [pairs, 2]. Near pairs are at most `k` apart, and far ones more than `gap`."""
    near, far = np.arange(1, min(k + 1, length)), np.arange(gap + 1, length)
    if sampler == "across" and length > 1:
        return _distinct(length, near, math.ceil(length / STEPS_PER_PAIR), rng)
    if not len(far) or (sampler == "balanced" and (length - far).sum() < length // 2):
        return np.zeros((0, 2), np.int64)
    if sampler == "balanced":
        return np.concatenate([_distinct(length, distances, length // 2, rng) for distances in (near, far)])
    return np.array(list(_walked(length, sampler, k, gap, rng)), np.int64).reshape(-1, 2)
