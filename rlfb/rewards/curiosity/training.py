"""Training the reachability network on the run's latest frames."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.data.history import History
from rlfb.data.transitions import Transitions, is_obs_column
from rlfb.errors import RlfbError
from rlfb.policies.optimizer import FlatAdam
from rlfb.protocols import Metrics
from rlfb.rewards.curiosity.pairs import draw_pairs
from rlfb.rewards.curiosity.reachability import Frames, Reachability
from rlfb.rewards.curiosity.settings import CuriositySettings

HOLD_OUT_EVERY, LEAST_EPISODES_TO_HOLD_OUT = 20, 16


class Trainer:
    """It learns from each `buffer_steps` frames in turn, so memory does not grow with the amount of data."""

    def __init__(self, network: Reachability, settings: CuriositySettings, n_envs: int, seed: int) -> None:
        self._network, self._settings, self._seed = network, settings, seed
        self._frames = History(n_envs, math.ceil(settings.buffer_steps / n_envs))
        self._trained_at = 0
        self._trained = network.compare if settings.freeze_embedding else network
        self._optimizer = FlatAdam(self._trained.parameters())
        self._kernels = [module.weight for module in self._trained.modules() if isinstance(module, nn.Conv2d)]

    def add(self, frames: Frames, step: Transitions) -> None:
        never = np.zeros(len(step), bool)  # with no `next_obs` to keep, only the starts of episodes matter
        self._frames.add(Transitions({**frames, "first": step.first, "terminated": never, "truncated": never}))

    @property
    def n_steps(self) -> int:
        return self._frames.stop * self._frames.n_envs

    @property
    def n_new_steps(self) -> int:
        return self.n_steps - self._trained_at

    def _episodes(self) -> np.ndarray:
        """The parts of them that are in the buffer, each as env, first time and length."""
        frames = self._frames
        first = frames.read("first", *frames.index(frames.start)).reshape(-1, frames.n_envs)
        bounds = [[0, *np.flatnonzero(column[1:]) + 1, len(column)] for column in first.T]
        return np.array([(env, frames.start + a, b - a) for env, ends in enumerate(bounds) for a, b in pairwise(ends)])

    def _pairs(self, episodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each as episode, env and two times, shuffled."""
        settings, found = self._settings, [np.zeros((0, 4), np.int64)]
        for number, (env, start, length) in enumerate(episodes.tolist()):
            steps = draw_pairs(length, settings.pairs, settings.k, settings.gap, rng)
            found.append(np.column_stack([np.full((len(steps), 2), (number, env)), start + steps]))
        return rng.permutation(np.concatenate(found))

    def _judge(self, pairs: np.ndarray) -> tuple[Tensor, Tensor]:
        """The mean cross-entropy and the accuracy. With `across`, near and far pairs weigh half each."""
        settings, (episodes, envs, times, other_times) = self._settings, pairs.T
        places, names = (np.append(times, other_times), np.tile(envs, 2)), filter(is_obs_column, self._frames.names())
        with torch.set_grad_enabled(self._network.training):
            ones, others = self._network.embed({name: self._frames.read(name, *places) for name in names}).chunk(2)
        if settings.pairs == "across":
            logits, is_near = self._network.compare(ones[:, None], others[None]), np.eye(len(pairs), dtype=bool)
            is_far = (episodes[:, None] != episodes) | (np.abs(times[:, None] - other_times) > settings.gap)
            weights = is_near / len(pairs) + is_far / max(is_far.sum(), 1)
        else:
            logits, is_near = self._network.compare(ones, others), np.abs(times - other_times) <= settings.k
            weights = np.ones(len(pairs))
        labels, shares = (torch.as_tensor(values).to(logits) for values in (is_near, weights / weights.sum()))
        loss = F.binary_cross_entropy_with_logits(logits, labels, shares, reduction="sum")
        return loss, shares[(logits > 0) == labels].sum()

    def _batches(self, pairs: np.ndarray) -> list[np.ndarray]:
        """Of even size, since batch norm fails on a last one of a single pair."""
        return np.array_split(pairs, max(len(pairs) // self._settings.batch_size, 1)) if len(pairs) > 1 else []

    def train(self) -> Metrics:
        settings, rng = self._settings, np.random.default_rng([self._seed, 9, self.n_steps])
        episodes, losses = rng.permutation(self._episodes()), []
        n_held_out = max(len(episodes) // HOLD_OUT_EVERY, 2) * (len(episodes) >= LEAST_EPISODES_TO_HOLD_OUT)
        self._trained.train()
        for _ in range(settings.epochs):
            for pairs in self._batches(self._pairs(episodes[n_held_out:], rng)):
                loss, _ = self._judge(pairs)
                losses.append(loss.detach())
                if settings.weight_decay:
                    loss = loss + settings.weight_decay * sum(kernel.square().sum() for kernel in self._kernels)
                self._optimizer.step(loss, settings.learning_rate)
        self._network.eval()
        if not losses and not self._trained_at:
            raise RlfbError(
                f"Episodic curiosity found no pairs to learn from: the longest episode in its buffer has "
                f"{episodes[:, 2].max()} steps, and a far pair is over gap={settings.gap} apart. Lower the reward's "
                "gap and k, or raise its buffer_steps and warmup_steps."
            )
        self._trained_at = self.n_steps
        metrics = {"curiosity/loss": torch.stack(losses).mean().item()} if losses else {}
        with torch.no_grad():
            right = [self._judge(pairs)[1] for pairs in self._batches(self._pairs(episodes[:n_held_out], rng))]
        return metrics | ({"curiosity/held_out_accuracy": torch.stack(right).mean().item()} if right else {})

    def state_dict(self) -> dict[str, Any]:
        return {"frames": self._frames.state_dict(), "optimizer": self._optimizer.state_dict(), "at": self._trained_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._frames.load_state_dict(state["frames"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._trained_at = state["at"]
