"""Fitting a reward model to labelled pairs."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlfb.data.clips import Choice, Query
from rlfb.policies.optimizer import FlatAdam
from rlfb.rewards.preference.model import RewardModel

TARGETS = {Choice.FIRST: 1.0, Choice.SECOND: 0.0, Choice.TIE: 0.5}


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
            targets.append(TARGETS[choice])
            for clip in (query.first, query.second):
                inputs.append({name: clip.padded(name) for name in model.net.columns})
                weights.append(clip.weights)
        shape, device = (len(targets), 2, -1), model.scale.device
        tensors = model.tensors({name: np.concatenate([clip[name] for clip in inputs]) for name in model.net.columns})
        return cls(
            {name: tensor.unflatten(0, shape) for name, tensor in tensors.items()},
            torch.as_tensor(np.stack(weights), device=device).view(shape),
            torch.tensor(targets, device=device),
        )

    def join(self, more: "Pairs") -> "Pairs":
        inputs = {name: torch.cat([tensor, more.inputs[name]]) for name, tensor in self.inputs.items()}
        return Pairs(inputs, torch.cat([self.weights, more.weights]), torch.cat([self.targets, more.targets]))

    def take(self, rows: Tensor) -> "Pairs":
        inputs = {name: tensor.index_select(0, rows) for name, tensor in self.inputs.items()}
        return Pairs(inputs, self.weights.index_select(0, rows), self.targets.index_select(0, rows))

    def steps(self) -> dict[str, Tensor]:
        return {name: tensor.flatten(0, 2) for name, tensor in self.inputs.items()}


def preference_logits(rewards: Tensor, weights: Tensor) -> Tensor:
    """First return minus second: [members, pairs], from rewards [members, pairs * 2 * steps]."""
    first, second = (rewards.view(-1, *weights.shape) * weights).sum(-1).unbind(-1)
    return first - second


def accuracy(model: RewardModel, pairs: Pairs) -> float | None:
    """The share of strict preferences that the ensemble's mean gets right; None if all pairs are tied."""
    strict = pairs.targets != 0.5
    logits = preference_logits(model.predict(pairs.steps()), pairs.weights).mean(0)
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
    for _ in range(epochs):
        losses = []
        for rows in torch.as_tensor(rng.permutation(len(pairs.targets)), device=pairs.targets.device).split(batch_size):
            batch = pairs.take(rows)
            logits = preference_logits(model(batch.steps()), batch.weights)
            loss = loss_of(logits, batch.targets.expand_as(logits))
            optimizer.step(loss, learning_rate)
            losses.append(loss.detach() * len(rows))
    return torch.stack(losses).sum().item() / len(pairs.targets)


def rescale(model: RewardModel, pairs: Pairs, centre: bool) -> None:
    """Give the labelled steps' rewards a root mean square of 1, after moving their mean to 0 if `centre`."""
    rewards = model.predict(pairs.steps()).mean(0)[pairs.weights.flatten() > 0]
    model.offset.copy_(rewards.mean() * centre)
    model.scale.copy_((rewards - model.offset).square().mean().sqrt().clamp(min=1e-6))
