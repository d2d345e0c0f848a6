"""Where transitions meet the reward: every step is shown to it once, stored, and later scored."""

from collections import defaultdict
from typing import Any

import numpy as np

from rlfb.data.history import SCORE, History
from rlfb.data.transitions import EXTRA, Transitions
from rlfb.errors import RlfbError
from rlfb.protocols import TRUE_REWARD, Metrics, Reward, Task

STEPS_PER_PASS = 8192


class Feed:
    def __init__(self, task: Task, history: History, reward: Reward, gamma: float, relabel: bool) -> None:
        self.history, self.reward, self.relabel = history, reward, relabel and not reward.changes_often
        self._has_true_reward = TRUE_REWARD in task.capabilities
        # An episode that is ended in a state which holds earns that state's reward for ever.
        self._last_step_weight = 1 / (1 - gamma) if task.holds_last_state else 1.0
        self._held_until = task.max_episode_steps if task.holds_last_state else None
        self._scored_until, self._version = 0, reward.version
        self._running: dict[str, np.ndarray] = {}
        self._finished: dict[str, list[float]] = defaultdict(list)
        self._reward_metrics: Metrics = {}

    def record(self, step: Transitions) -> None:
        extras = self.reward.observe(step) or {}
        named = {EXTRA + name: values for name, values in extras.items()}
        self.history.add(Transitions({**step.columns, **named}) if named else step)

    def catch_up(self) -> None:
        """Let the reward learn, then score the new steps, and the older ones again if its answers changed."""
        self._reward_metrics |= self.reward.update(self.history)
        if self.relabel and self.reward.version != self._version:
            self._score(self.history.start, self._scored_until, count=False)
        self._score(self._scored_until, self.history.stop, count=True)
        self._scored_until, self._version = self.history.stop, self.reward.version

    def _score(self, start: int, stop: int, count: bool) -> None:
        per_pass = max(STEPS_PER_PASS // self.history.n_envs, 1)
        for time in range(max(start, self.history.start), stop, per_pass):
            index = self.history.index(time, min(time + per_pass, stop))
            batch = self.history.at(*index)
            scores, parts = self.reward.breakdown(batch)
            scores = np.asarray(scores, np.float32)
            self.history.write(SCORE, *index, self._as_paid(scores, batch))
            if count:
                named = {"learned_return" if self.reward.learned else "training_return": scores}
                named |= {"true_return": batch.env_reward} if self._has_true_reward else {}
                named |= {f"return_of_{name}": values for name, values in parts.items()}
                self._count_episodes(batch, named | {"episode_length": np.ones(len(scores))})

    def _as_paid(self, scores: np.ndarray, batch: Transitions) -> np.ndarray:
        terminated = batch.terminated
        if scores.shape != terminated.shape or not np.isfinite(scores).all():
            got = f"shape {scores.shape}" if scores.shape != terminated.shape else "NaN or infinity"
            raise RlfbError(f"The reward must give one finite number for each of {len(batch)} steps, but gave {got}.")
        if self._last_step_weight == 1:
            return scores
        return scores * np.where(terminated, self._last_step_weight, 1).astype(np.float32)

    def paid(self, batch: Transitions) -> np.ndarray:
        """What any steps would earn now."""
        return self._as_paid(np.asarray(self.reward.score(batch), np.float32), batch)

    def current_scores(self, replayed: Transitions) -> np.ndarray:
        """The same for steps of the history, which may hold the answer."""
        return self.paid(replayed) if self.reward.changes_often else replayed.columns[SCORE]

    def _count_episodes(self, batch: Transitions, named: dict[str, np.ndarray]) -> None:
        n_envs, start = self.history.n_envs, 0
        zeros = np.zeros(n_envs)
        totals = np.array([self._running.get(name, zeros) for name in named])
        values = np.array(list(named.values()), float).reshape(len(named), -1, n_envs)
        done, terminated = batch.done.reshape(-1, n_envs), batch.terminated.reshape(-1, n_envs)
        totals *= ~batch.first[:n_envs]
        for t in np.flatnonzero(done.any(1)).tolist():
            totals += values[:, start : t + 1].sum(1)
            ended, start = totals[:, done[t]], t + 1
            if self._held_until:  # as in evaluation; the last row is the length
                ended[:-1] += values[:-1, t, done[t]] * (self._held_until - ended[-1]) * terminated[t, done[t]]
            for name, finished in zip(named, ended.tolist(), strict=True):
                self._finished[name] += finished
            totals *= ~done[t]
        self._running = dict(zip(named, totals + values[:, start:].sum(1), strict=True))

    @property
    def has_news(self) -> bool:
        """Whether the reward has reported numbers that are not logged yet."""
        return bool(self._reward_metrics)

    def pop_metrics(self) -> Metrics:
        """Means over the training episodes that ended since the last call, and what the reward reported."""
        metrics = {f"rollout/{name}": float(np.mean(values)) for name, values in self._finished.items()}
        metrics |= self._reward_metrics
        self._finished, self._reward_metrics = defaultdict(list), {}
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": self.history.state_dict(),
            "reward": self.reward.state_dict(),
            "scored_until": self._scored_until,
            "running": self._running,
            "finished": self._finished,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history.load_state_dict(state["history"])
        self.reward.load_state_dict(state["reward"])
        self._scored_until, self._running = state["scored_until"], state["running"]
        self._version = self.reward.version
        self._finished.update(state["finished"])
