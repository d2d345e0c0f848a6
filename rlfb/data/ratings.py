"""Win rates and Bradley-Terry ratings from comparisons of agents."""

import numpy as np

from rlfb.data.statistics import CONFIDENCE, FEWEST_RUNS, Estimate

ELO_SCALE, N_RESAMPLES, N_ITERATIONS = 400, 1000, 300
MAX_AGENTS = 200
PRIOR_WINS = 0.5
"""Each agent is given one tie, shared out over the others, so that an unbeaten one has a finite rating."""


def ratings(wins: np.ndarray) -> np.ndarray:
    """On the Elo scale, with a mean of 0. `wins[..., i, j]` is how often i beat j, with ties counting half."""
    n = wins.shape[-1]
    return _fit(wins + PRIOR_WINS * (1 - np.eye(n)) / (n - 1))


def _fit(wins: np.ndarray) -> np.ndarray:
    strengths = np.ones(wins.shape[:-1])
    for _ in range(N_ITERATIONS):  # Newman's iteration (2023), damped since all agents move at once
        sums = strengths[..., :, None] + strengths[..., None, :]
        proposed = (wins * strengths[..., None, :] / sums).sum(-1) / (wins.swapaxes(-1, -2) / sums).sum(-1)
        strengths = np.sqrt(strengths * proposed)
    logs = np.log10(strengths)
    return ELO_SCALE * (logs - logs.mean(-1, keepdims=True))


def rating_estimates(players: np.ndarray, shares: np.ndarray, n_agents: int) -> list[Estimate]:
    """From each pair's two agents, and the share of its votes that went to the first. Pairs are resampled."""
    if n_agents > MAX_AGENTS:  # the resamples grow with the square of their number
        raise ValueError(f"it has {n_agents:,} agents, and the limit is {MAX_AGENTS}")
    games = np.zeros((len(shares), n_agents, n_agents))
    games[np.arange(len(shares)), *players.T], games[np.arange(len(shares)), *players.T[::-1]] = shares, 1 - shares
    values = ratings(games.sum(0)).tolist()
    if len(shares) < FEWEST_RUNS:
        return [Estimate(value, None, None) for value in values]
    # Random weights rather than draws: a drawn resample of a clean sweep is always the same clean sweep.
    rng = np.random.default_rng(0)
    wins = np.tensordot(rng.exponential(size=(N_RESAMPLES, len(shares))), games, 1)
    prior = rng.gamma(PRIOR_WINS / (n_agents - 1), size=wins.shape) * (1 - np.eye(n_agents))
    resampled = _fit(wins + np.maximum(prior, 1e-9 * (1 - np.eye(n_agents))))
    low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0).tolist()
    return [Estimate(*three) for three in zip(values, low, high, strict=True)]


def win_rate(shares: np.ndarray) -> Estimate:
    """The mean of the pairs' shares, with Wilson's 95% interval."""
    n, rate, z = len(shares), float(np.mean(shares)), 1.959964
    centre, half = (rate + z**2 / (2 * n)) / (1 + z**2 / n), z * np.sqrt(rate * (1 - rate) / n + z**2 / (4 * n**2))
    return Estimate(rate, max(centre - half / (1 + z**2 / n), 0), min(centre + half / (1 + z**2 / n), 1))
