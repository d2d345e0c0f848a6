"""The run's history, as Stable-Baselines3's off-policy updates sample it."""

import math
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import ReplayBufferSamples as Minibatch
from torch import Tensor

from rlfb.algos.recorder import Recorder
from rlfb.data.spaces import Obs, concatenated, take
from rlfb.data.transitions import Transitions
from rlfb.policies.view import as_tensors


def bootstrapped(batch: Minibatch, next_values: Tensor) -> Tensor:
    """The critic's targets, [N, 1]."""
    return batch.rewards + (1 - batch.dones) * batch.discounts * next_values  # type: ignore[operator]


class Recent(NamedTuple):
    """QPA's replay: this share of the samples, on average, comes from the newest so many env steps."""

    share: float
    n_steps: int


class Replay:
    """Actions are scaled to -1..1, and `dones` marks only real terminations.

    A sample spans `n_steps` steps, or fewer where its episode or the history ends.
    """

    def __init__(
        self, recorder: Recorder, size: int, n_steps: int, gamma: float, device: torch.device, recent: Recent
    ) -> None:
        self.recorder, self.n_steps, self.gamma, self.device = recorder, n_steps, gamma, device
        self.n_rows, self.recent = math.ceil(size / recorder.num_envs), recent

    def sample(self, batch_size: int, env: None = None) -> Minibatch:
        feed = self.recorder.feed
        if (extra := feed.reward.rehearsal(batch_size)) is None:
            fields = self._replayed(batch_size)
        else:
            discounts = np.full(len(extra), self.gamma, np.float32)
            both = self._replayed(batch_size - len(extra)), self._fields(extra, extra, feed.paid(extra), discounts)
            order = np.random.permutation(batch_size)  # noqa: NPY002 (a sample is split into several minibatches)
            fields = [take(concatenated(parts), order) for parts in zip(*both, strict=True)]
        return Minibatch(*(as_tensors(field, self.device) for field in fields))

    def _places(self, size: int) -> np.ndarray:
        """Counted in env steps."""
        history = self.recorder.feed.history
        start, stop = max(history.start, history.stop - self.n_rows) * history.n_envs, history.stop * history.n_envs
        places = np.random.randint(start, stop, size)  # noqa: NPY002
        if self.recent.share:
            is_recent = np.random.random(size) < self.recent.share  # noqa: NPY002
            places[is_recent] = np.random.randint(max(start, stop - self.recent.n_steps), stop, is_recent.sum())  # noqa: NPY002
        return places

    def _replayed(self, size: int) -> list[Obs]:
        feed, history = self.recorder.feed, self.recorder.feed.history
        times, envs = np.divmod(self._places(size), history.n_envs)
        first = last = history.at(times, envs)
        rewards, discounts = feed.current_scores(first), np.full(size, self.gamma, np.float32)
        for _ in range(self.n_steps - 1):
            goes_on = ~last.done & (times + 1 < history.stop)
            times = times + goes_on
            last = history.at(times, envs)
            rewards = rewards + goes_on * discounts * feed.current_scores(last)
            discounts[goes_on] *= self.gamma
        return self._fields(first, last, rewards, discounts)

    def _fields(self, first: Transitions, last: Transitions, rewards: np.ndarray, discounts: np.ndarray) -> list[Obs]:
        view = self.recorder.view
        actions = view.from_env(first.action).reshape(len(first), -1)
        if isinstance(space := view.action_space, spaces.Box):
            actions = 2 * (actions - space.low) / (space.high - space.low) - 1
        numbers = (column[:, None] for column in (last.terminated.astype(np.float32), rewards, discounts))
        return [view(first.obs), actions, view(last.next_obs), *numbers]
