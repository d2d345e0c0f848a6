"""What it takes to play a clip again, so that only clips which are asked about need ever be drawn."""

from typing import Any

import numpy as np

from rlfb.data.clips import REPLAY_ACTIONS, REPLAY_SEED, Span
from rlfb.data.transitions import Transitions


class ActionLog:
    """Seeds and actions from the start of every episode that reaches into the last `window` vector steps.

    It may begin in the middle of a run, so its times count from its own first step.
    """

    def __init__(self, n_envs: int, window: int) -> None:
        self._window, self._start = window, 0
        self._actions: list[np.ndarray] = []
        self._episodes: list[list[list[int]]] = [[] for _ in range(n_envs)]
        """By env: the time and the seed of each."""

    @property
    def _now(self) -> int:
        return self._start + len(self._actions)

    def add(self, step: Transitions) -> None:
        now = self._now
        for env in np.flatnonzero(step.first).tolist():
            self._episodes[env].append([now, int(step.seed[env])])
        self._actions.append(step.action.copy())
        if now % self._window == 0:
            for episodes in self._episodes:
                while len(episodes) > 1 and episodes[1][0] <= now - self._window:
                    del episodes[0]
            oldest = min((episodes[0][0] for episodes in self._episodes if episodes), default=now)
            self._actions, self._start = self._actions[oldest - self._start :], oldest

    def reach(self, env: int) -> int:
        """How many of its newest steps can be filmed."""
        return self._now - self._episodes[env][0][0] if self._episodes[env] else 0

    def for_clip(self, span: Span, now: int) -> dict[str, np.ndarray]:
        """The arrays by which it is filmed; `now` is the history's time."""
        start = span.start - now + self._now
        began, seed = next(episode for episode in reversed(self._episodes[span.env]) if episode[0] <= start)
        through_first = self._actions[began - self._start : start - self._start + 1]
        return {REPLAY_SEED: np.array([seed]), REPLAY_ACTIONS: np.stack([a[span.env] for a in through_first])[:-1]}

    def state_dict(self) -> dict[str, Any]:
        return {"start": self._start, "actions": np.array(self._actions), "episodes": self._episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start, self._actions, self._episodes = state["start"], list(state["actions"]), state["episodes"]

    def close(self) -> None:
        pass
