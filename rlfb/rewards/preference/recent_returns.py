"""How well the agent has been doing, which sets the thresholds of B-Pref's `skip` and `equal` teachers."""

from typing import Any

import numpy as np

from rlfb.data.transitions import Transitions

N_EPISODES = 10


class RecentReturns:
    """Rows are an episode's true return and its length."""

    def __init__(self, n_envs: int, episode_limit: int | None) -> None:
        self._limit, self._running, self._finished = episode_limit, np.zeros((n_envs, 2)), np.zeros((0, 2))

    def add(self, step: Transitions) -> None:
        self._running[step.first] = 0
        self._running += np.column_stack([step.env_reward, np.ones(len(step))])
        self._finished = np.concatenate([self._finished, self._running[step.done]])[-N_EPISODES:]

    def per_step(self) -> float:
        """The last episodes' mean return over the episode limit; without either, the mean reward of their steps."""
        total, length = (self._finished if len(self._finished) else self._running).mean(0)
        return float(total / (self._limit if self._limit and len(self._finished) else max(length, 1)))

    def state_dict(self) -> dict[str, Any]:
        return {"running": self._running, "finished": self._finished}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._running, self._finished = np.array(state["running"]), state["finished"]
