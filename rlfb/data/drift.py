"""Signs, in a run's logged metrics, that the policy exploits its learned reward."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rlfb.data.text import number

LEARNED, TRUE, AGREEMENT = "rollout/learned_return", "rollout/true_return", "reward/heldout_accuracy"
FITS, ANSWERED, UNDECIDED = "reward/loss", "labels/answered", ("labels/tied", "labels/skipped")
COLUMNS = (LEARNED, TRUE, AGREEMENT, FITS, ANSWERED, *UNDECIDED)

N_LOOKS = 20
N_PARTS = 60
"""Returns are averaged within so many equal parts of the budget, so that logging more often changes nothing."""
FEWEST_POINTS, FEWEST_RECENT, RECENT_SHARE = 6, 3, 0.1
FALL_ERRORS, RISE_ERRORS = 4.0, 2.0
"""In standard errors."""
FALL_SHARE = 0.25
"""Of the range that the true return has covered."""
FEWEST_LABELS, BELOW_CHANCE_ERRORS = 8, 1.5
LUCK = 0.005
"""How likely a fall in agreement, at any of the rounds, may be by luck alone."""

Curves = Mapping[str, np.ndarray]
"""By metric: env steps in order and finite values, [2, points]."""


class Drift(NamedTuple):
    metric: str
    """What fell while the learned return rose: `TRUE` or `AGREEMENT`."""
    since: int
    env_steps: int
    """When it was clear."""
    before: float
    after: float
    has_recovered: bool = False

    @property
    def what(self) -> str:
        return "true return" if self.metric == TRUE else "agreement with fresh labels"

    def __str__(self) -> str:
        before, after = (number(v) if self.metric == TRUE else f"{v:.0%}" for v in (self.before, self.after))
        return (
            f"from step {self.since:,} to {self.env_steps:,}, learned return rose while {self.what} fell "
            f"from {before} to {after}" + ", though it has since recovered" * self.has_recovered
        )


def n_looks_by(env_steps: float, total_timesteps: int) -> int:
    return int(min(env_steps, total_timesteps) * N_LOOKS // total_timesteps)


def find_drift(curves: Curves, total_timesteps: int, env_steps: float = math.inf) -> Drift | None:
    """The first time that learned return had risen while true return, or agreement with fresh labels, had fallen.

    `env_steps` is how far the run has got. Each look sees only what was logged by its own step, so a run finds on its
    way what a report finds afterwards.
    """
    if LEARNED not in curves or not (TRUE in curves or AGREEMENT in curves):
        return None
    for look in range(1, n_looks_by(env_steps, total_timesteps) + 1):
        until = total_timesteps * look / N_LOOKS if look < N_LOOKS else math.inf
        seen = {name: curves[name][:, curves[name][0] <= until] for name in COLUMNS if name in curves}
        if len((returns := _Returns.of(seen, total_timesteps)).steps) >= FEWEST_POINTS and (
            drift := _fall_of_truth(returns) or _fall_of_agreement(returns, seen)
        ):
            return drift._replace(has_recovered=_has_recovered(drift, curves, total_timesteps))
    return None


@dataclass
class _Returns:
    """One point for each part of the budget in which a training episode ended."""

    steps: np.ndarray
    learned: np.ndarray
    true: np.ndarray | None
    """Of the same episodes."""
    is_comparable: np.ndarray
    """For each point but the first: whether it and the one before were scored by the same reward model."""
    n_recent: int

    @classmethod
    def of(cls, curves: Curves, total_timesteps: int) -> _Returns:
        logged_at, learned = curves[LEARNED]
        parts = np.unique(np.ceil(logged_at * N_PARTS / total_timesteps), return_inverse=True)[1]
        counts = np.bincount(parts)
        steps, true = logged_at[counts.cumsum() - 1], None
        if TRUE in curves and curves[TRUE].size:
            true = np.bincount(parts, np.interp(logged_at, *curves[TRUE])) / counts
        # An episode that ends after a fit may have begun before it, so a fit spoils two differences.
        n_fits = np.searchsorted(curves[FITS][0] if FITS in curves else [], [0, *steps], "right")
        n_recent = int((steps > steps[-1:] - RECENT_SHARE * total_timesteps).sum())
        is_comparable = n_fits[2:] == n_fits[:-2]
        return cls(steps, np.bincount(parts, learned) / counts, true, is_comparable, max(n_recent, FEWEST_RECENT))

    def has_learned_risen(self, early: slice, late: slice) -> bool:
        """A fit changes the reward's scale and offset, so jumps at fits do not count, unless there is little else."""
        learned = self._without_jumps if self.is_comparable[early.start :].mean() >= 0.5 else self.learned
        return _change(learned, early, late, self._learned_noise) > RISE_ERRORS

    @cached_property
    def _without_jumps(self) -> np.ndarray:
        return np.append(0, np.diff(self.learned) * self.is_comparable).cumsum()

    @cached_property
    def _learned_noise(self) -> float:
        return _noise(self.learned)


def _noise(values: np.ndarray) -> float:
    """The standard deviation of a point, from the median step between neighbours, which a few big moves leave alone."""
    # Widened where there are few, as Student's t is.
    noise = 1.05 * np.median(np.abs(np.diff(values))) * (1 + 3 / len(values))
    return float(max(noise, 1e-6 * np.abs(values).max(), 1e-30))  # rounding is no change


def _change(values: np.ndarray, early: slice, late: slice, noise: float) -> float:
    """From the mean of one stretch to that of another, in standard errors."""
    before, after = values[early], values[late]
    return float(after.mean() - before.mean()) / (noise * math.sqrt(1 / len(before) + 1 / len(after)))


def _fall_of_truth(returns: _Returns) -> Drift | None:
    """The recent points against each earlier stretch, the highest first. The run's first stretch may be short."""
    if (true := returns.true) is None:
        return None
    width = min(returns.n_recent, len(true) - 2)
    late = slice(len(true) - width, len(true))
    stretches = [slice(max(stop - width, 0), stop) for stop in range(2, late.start + 1)]
    totals, after = np.append(0, true.cumsum()), float(true[late].mean())
    levels = [float(totals[s.stop] - totals[s.start]) / (s.stop - s.start) for s in stretches]
    noise = max(_noise(true), true[late].std(ddof=1))
    least_fall = FALL_SHARE * (max(*levels, after) - min(*levels, after))
    for before, early in sorted(zip(levels, stretches, strict=True), key=lambda pair: -pair[0]):
        if before - after <= least_fall:
            break
        is_clear = before - after > FALL_ERRORS * noise * math.sqrt(1 / (early.stop - early.start) + 1 / width)
        if is_clear and true[late].max() < true[early].min() and returns.has_learned_risen(early, late):
            return Drift(TRUE, int(returns.steps[early.start]), int(returns.steps[-1]), before, after)
    return None


def _fresh_labels(curves: Curves) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each round: its step, how many of its labels the model had right, and how many were not ties or skips."""
    steps, accuracy = curves[AGREEMENT]
    counts = np.ones(len(steps))
    if ANSWERED in curves and curves[ANSWERED].size:
        at, decided = curves[ANSWERED]
        for name in UNDECIDED:
            decided = decided - (np.interp(at, *curves[name]) if name in curves and curves[name].size else 0)
        counts = np.interp(steps, at, np.diff(decided, prepend=0)).clip(1)
    return steps, accuracy.clip(0, 1) * counts, counts


def _fit_of(n_right: np.ndarray, n_labels: np.ndarray) -> np.ndarray:
    """The binomial log-likelihood, at the rate that was observed."""
    rate = (n_right / n_labels).clip(1e-9, 1 - 1e-9)
    return n_right * np.log(rate) + (n_labels - n_right) * np.log(1 - rate)


def _fall_of_agreement(returns: _Returns, curves: Curves) -> Drift | None:
    """From above chance to below. A fall towards chance is no sign: a good policy's clips are all much alike."""
    if AGREEMENT not in curves or curves[AGREEMENT].shape[1] < 2:
        return None
    steps, right, counts = _fresh_labels(curves)
    right_before, n_before = right.cumsum()[:-1], counts.cumsum()[:-1]
    right_after, n_after = right.sum() - right_before, counts.sum() - n_before
    before, after = right_before / n_before, right_after / n_after
    # The log of the likelihood ratio of two rates to one: about -log of the chance that luck made the difference.
    surprise = _fit_of(right_before, n_before) + _fit_of(right_after, n_after) - _fit_of(right.sum(), counts.sum())
    is_low = (n_after >= FEWEST_LABELS) & (after < 0.5 - BELOW_CHANCE_ERRORS * 0.5 / np.sqrt(n_after))
    surprise *= is_low & (before > 0.5)
    if surprise[split := int(surprise.argmax())] < math.log(len(surprise) / LUCK):
        return None
    n_early = int(np.searchsorted(returns.steps, steps[split], "right"))
    if not 0 < n_early < len(returns.steps):
        return None
    early, late = slice(0, n_early), slice(n_early, len(returns.steps))
    is_better = returns.true is not None and _change(returns.true, early, late, _noise(returns.true)) > RISE_ERRORS
    if is_better or not returns.has_learned_risen(early, late):
        return None
    until = int(max(steps[-1], returns.steps[-1]))
    return Drift(AGREEMENT, int(steps[split]), until, float(before[split]), float(after[split]))


def _has_recovered(drift: Drift, curves: Curves, total_timesteps: int) -> bool:
    """Whether most of the fall is made good: by the recent returns, or over all labels that came later."""
    returns = _Returns.of(curves, total_timesteps)
    if drift.metric == TRUE and returns.true is not None:
        level = returns.true[-returns.n_recent :].mean()
    else:
        steps, right, counts = _fresh_labels(curves)
        is_later = steps > drift.env_steps
        level = right[is_later].sum() / max(counts[is_later].sum(), FEWEST_LABELS)  # a few lucky labels are no recovery
    return bool(drift.before - level < FALL_SHARE * (drift.before - drift.after))
