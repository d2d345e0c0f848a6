"""Choosing a run's best checkpoint."""

import math
from typing import Any

from rlfb.algos.feed import Feed
from rlfb.data.folder import Evaluation
from rlfb.protocols import Task

JUDGED_STEPS = 4096


class Best:
    def __init__(self, task: Task, feed: Feed, eval_interval: int) -> None:
        self._task, self._feed, self._n_judged = task, feed, min(JUDGED_STEPS, eval_interval)
        self.score: dict[str, Any] | None = None
        """`env_steps`, `by` and `value`."""
        self._judge: int | None = None
        """The version of the learned reward that gave the score, if one did."""

    def is_beaten_by(self, env_steps: int, evaluation: Evaluation) -> bool:
        """If so, this is the best from now on."""
        headline, best = self._task.headline, self.score
        score = evaluation.get(headline)
        by, value, judge = (headline, score, None) if score is not None else self._without_truth(env_steps)
        sign = -1 if by in self._task.lower_is_better else 1
        is_better = best is None or (sign * value >= sign * best["value"] if by == best["by"] else by == headline)
        if not (is_better or (env_steps and judge != self._judge)):
            return False
        self.score, self._judge = {"env_steps": env_steps, "by": by, "value": value}, judge
        return True

    def _without_truth(self, env_steps: int) -> tuple[str, float, int | None]:
        """What to go by where the env has no measure, the score, and the version of the reward that gave it.

        Scores from different versions do not compare, so each new one starts the choice afresh.
        """
        reward, history = self._feed.reward, self._feed.history
        if not (env_steps and reward.learned and reward.ready):
            return "recency", env_steps, None
        newest = history.at(*history.index(history.stop - math.ceil(self._n_judged / history.n_envs)))
        return "learned_reward", float(reward.score(newest).mean()), reward.version

    @property
    def has_same_judge(self) -> bool:
        """Whether the reward as it is now gave the score. Its version starts anew on resume, so this is saved."""
        return self._judge == self._feed.reward.version

    def restore(self, score: dict[str, Any], has_same_judge: bool) -> None:
        self.score, self._judge = score, self._feed.reward.version if has_same_judge else None
