"""Fitting a reward model to labelled pairs."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlfb.data.clips import Choice, Query
from rlfb.data.label_sets import SHARE_OF_FIRST
from rlfb.policies.optimizer import FlatAdam
from rlfb.rewards.preference.model import RewardModel

MOSTLY_USED = 0.75
"""With more padding than this allows, picking out the real steps is faster than scoring them all."""


class Pairs(NamedTuple):
    """Labelled pairs as a model reads them. Inputs are [pairs, 2, steps, ...] and weights [pairs, 2, steps]."""

    inputs: dict[str, Tensor]
    weights: Tensor
    targets: Tensor

    @classmethod
    def of(cls, model: RewardModel, labelled: Iterable[tuple[Query, Choice]]) -> "Pairs":
        """Keeps only what the model reads, so the clips can be streamed from the store."""
        inputs, weights, targets = [], [], []
        for query, choice in labelled:
            targets.append(SHARE_OF_FIRST[choice])
            for clip in (query.first, query.second):
                inputs.append({name: clip.padded(name) for name in model.net.columns})
                weights.append(clip.weights)
        shape, device, longest = (len(targets), 2, -1), model.scale.device, max(map(len, weights))
        for i in np.flatnonzero(np.array([len(clip) for clip in weights]) < longest):
            rows = np.minimum(np.arange(longest), len(weights[i]) - 1)
            inputs[i] = {name: column[rows] for name, column in inputs[i].items()}
            weights[i] = np.pad(weights[i], (0, longest - len(weights[i])))
        tensors = model.tensors({name: np.concatenate([clip[name] for clip in inputs]) for name in model.net.columns})
        return cls(
            {name: tensor.unflatten(0, shape) for name, tensor in tensors.items()},
            torch.as_tensor(np.stack(weights), device=device).view(shape),
            torch.tensor(targets, device=device),
        )

    def join(self, more: "Pairs") -> "Pairs":
        length = max(self.weights.shape[2], more.weights.shape[2])
        one, other = self._padded(length), more._padded(length)
        inputs = {name: torch.cat([tensor, other.inputs[name]]) for name, tensor in one.inputs.items()}
        return Pairs(inputs, torch.cat([one.weights, other.weights]), torch.cat([one.targets, other.targets]))

    def _padded(self, length: int) -> "Pairs":
        if not (n_missing := length - self.weights.shape[2]):
            return self
        slots = torch.arange(length, device=self.weights.device).clamp(max=length - n_missing - 1)
        inputs = {name: tensor.index_select(2, slots) for name, tensor in self.inputs.items()}
        return Pairs(inputs, torch.nn.functional.pad(self.weights, (0, n_missing)), self.targets)

    def take(self, rows: Tensor) -> "Pairs":
        inputs = {name: tensor.index_select(0, rows) for name, tensor in self.inputs.items()}
        return Pairs(inputs, self.weights.index_select(0, rows), self.targets.index_select(0, rows))

    def steps(self) -> dict[str, Tensor]:
        return {name: tensor.flatten(0, 2) for name, tensor in self.inputs.items()}

    def used_steps(self) -> dict[str, Tensor]:
        """Without the padding of short clips."""
        return self.steps() if self.weights.all() else {name: x[self.weights > 0] for name, x in self.inputs.items()}

    def logits(self, predict: Callable[[dict[str, Tensor]], Tensor]) -> Tensor:
        """Each member's log-odds that the first clip wins, from its rewards for the real steps: [members, pairs]."""
        rewards = predict(self.used_steps())
        padded = rewards.new_zeros(len(rewards), self.weights.numel())
        padded[:, self.weights.flatten() > 0] = rewards
        return preference_logits(padded, self.weights)


def preference_logits(rewards: Tensor, weights: Tensor) -> Tensor:
    """First return minus second: [members, pairs], from rewards [members, pairs * 2 * steps]."""
    first, second = (rewards.view(-1, *weights.shape) * weights).sum(-1).unbind(-1)
    return first - second


def accuracy(model: RewardModel, pairs: Pairs) -> float | None:
    """The share of strict preferences that the ensemble's mean gets right; None if all pairs are tied."""
    strict = pairs.targets != 0.5
    logits = pairs.logits(model.predict).mean(0)
    return (logits * (pairs.targets - 0.5) > 0)[strict].float().mean().item() if strict.any() else None


def fit(
    model: RewardModel,
    pairs: Pairs,
    loss_of: Callable[[Tensor, Tensor], Tensor],
    optimizer: FlatAdam,
    learning_rate: float,
    batch_size: int,
    epochs: int,
    rng: np.random.Generator,
) -> float:
    """Train every member on all pairs. Returns the mean loss of the last epoch."""
    is_ragged = bool(pairs.weights.count_nonzero() < MOSTLY_USED * pairs.weights.numel())
    model.train()
    for _ in range(epochs):
        losses = []
        for rows in torch.as_tensor(rng.permutation(len(pairs.targets)), device=pairs.targets.device).split(batch_size):
            batch = pairs.take(rows)
            logits = batch.logits(model) if is_ragged else preference_logits(model(batch.steps()), batch.weights)
            loss = loss_of(logits, batch.targets.expand_as(logits))
            optimizer.step(loss, learning_rate)
            losses.append(loss.detach() * len(rows))
    model.eval()
    return torch.stack(losses).sum().item() / len(pairs.targets)


def rescale(model: RewardModel, pairs: Pairs, centre: bool) -> None:
    """Give the labelled steps' rewards a root mean square of 1, after moving their mean to 0 if `centre`."""
    rewards = model.predict(pairs.used_steps()).mean(0)
    model.offset.copy_(rewards.mean() * centre)
    model.scale.copy_((rewards - model.offset).square().mean().sqrt().clamp(min=1e-6))
