"""When queries are asked."""

from typing import Literal, NamedTuple

import numpy as np

Shape = Literal["constant", "hyperbolic", "inverse_quadratic"]


def round_sizes(n_queries: int, n_rounds: int, initial_fraction: float, shape: Shape) -> list[int]:
    """Queries per round, summing to `n_queries`. After the first, in proportion to 1, 1/(1+t) or 1/(1+t^2)."""
    if n_rounds == 1:
        return [n_queries]
    first = min(max(int(n_queries * initial_fraction), 1), n_queries)
    t = np.linspace(0, 1, n_rounds - 1)
    weights = {"constant": np.ones_like(t), "hyperbolic": 1 / (1 + t), "inverse_quadratic": 1 / (1 + t**2)}[shape]
    totals = np.round((n_queries - first) * weights.cumsum() / weights.sum()).astype(int)
    return [first, *np.diff(totals, prepend=0).tolist()]


class Schedule(NamedTuple):
    """Rounds evenly spaced in env steps, from `first_step` to `last_step`."""

    sizes: list[int]
    first_step: int
    last_step: int

    def due(self, env_steps: int) -> int:
        """How many queries should have been asked by now."""
        if env_steps >= self.last_step:
            return sum(self.sizes)
        if env_steps < self.first_step:
            return 0
        return sum(
            self.sizes[
                : 1 + (env_steps - self.first_step) * (len(self.sizes) - 1) // (self.last_step - self.first_step)
            ]
        )
