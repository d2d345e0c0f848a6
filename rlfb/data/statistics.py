"""Summaries over runs, with percentile bootstrap intervals (after Agarwal et al., 2021)."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

FEWEST_RUNS = 3
"""With fewer there is no interval."""
ENOUGH_RUNS = 10
"""With fewer, intervals come out too narrow."""
N_RESAMPLES, CONFIDENCE = 10_000, 0.95


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def mean(values: np.ndarray) -> np.ndarray:
    return values.mean(-1)


def iqm(values: np.ndarray) -> np.ndarray:
    """The mean along the last axis without the lowest and highest n // 4: for under four values, just the mean."""
    n = values.shape[-1]
    return np.sort(values, -1)[..., n // 4 : n - n // 4].mean(-1)


@lru_cache(maxsize=16)
def _resamples(n: int, stream: int = 0) -> np.ndarray:
    """Indices [resamples, n]. They are seeded, so the same runs always give the same report."""
    return np.random.default_rng([n, stream]).integers(n, size=(N_RESAMPLES, n))


@lru_cache(maxsize=16)
def _shares(n: int, stream: int = 0) -> np.ndarray:
    """Each run's share of each resample: [resamples, n]."""
    cells = _resamples(n, stream) + n * np.arange(N_RESAMPLES)[:, None]
    return np.bincount(cells.ravel(), minlength=N_RESAMPLES * n).reshape(-1, n) / n


def _bounds(resampled: np.ndarray) -> np.ndarray:
    return np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)


def estimate(statistic: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> Estimate:
    """`values` has one number for each run, and at least one."""
    values = np.sort(values)
    if len(values) < FEWEST_RUNS:
        return Estimate(float(statistic(values)), None, None)
    return Estimate(float(statistic(values)), *_bounds(statistic(values[_resamples(len(values))])).tolist())


def mean_band(curves: np.ndarray) -> np.ndarray | None:
    """The interval of the mean at each point, [2, points], from curves [runs, points]."""
    return _bounds(_shares(len(curves)) @ curves) if len(curves) >= FEWEST_RUNS else None


def probability_of_improvement(ours: np.ndarray, baseline: np.ndarray) -> Estimate:
    """P(a run of ours scores higher than a run of the baseline), with ties counting half."""
    wins = (1 + np.sign(np.sort(ours)[:, None] - np.sort(baseline))) / 2
    if min(wins.shape) < FEWEST_RUNS:
        return Estimate(float(wins.mean()), None, None)
    resampled = (_shares(len(ours)) @ wins * _shares(len(baseline), 1)).sum(1)
    return Estimate(float(wins.mean()), *_bounds(resampled).clip(0, 1).tolist())


def share_of_gain(ours: np.ndarray, start: np.ndarray, end: np.ndarray) -> Estimate | None:
    """(ours - start) / (end - start), each an IQM over runs. `start` and `end` are of the same reference runs.

    None if the reference gained nothing. There is no interval if its gain could be nothing, since that is unbounded.
    """
    if not (gain := iqm(end) - iqm(start)) > 0:
        return None
    share = float((iqm(ours) - iqm(start)) / gain)
    if min(len(ours), len(end)) < FEWEST_RUNS:
        return Estimate(share, None, None)
    theirs = np.lexsort([start, end])[_resamples(len(end), 1)]
    floors, tops = iqm(start[theirs]), iqm(end[theirs])
    if _bounds(tops - floors)[0] <= 0:
        return Estimate(share, None, None)
    shares = (iqm(np.sort(ours)[_resamples(len(ours))]) - floors) / np.maximum(tops - floors, 1e-9 * gain)
    return Estimate(share, *_bounds(shares).tolist())
