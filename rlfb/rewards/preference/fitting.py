"""Fitting a reward model to labelled pairs."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlfb.data.clips import Choice, Query
from rlfb.data.label_sets import SHARE_OF_FIRST
from rlfb.data.spaces import has_image
from rlfb.policies.optimizer import FlatAdam, rate_tensor
from rlfb.policies.tracing import Traced
from rlfb.rewards.preference.crops import Crops
from rlfb.rewards.preference.model import RewardModel
from rlfb.rewards.preference.settings import ModelSettings

UPDATES_WORTH_TRACING = 200
MOSTLY_USED = 0.75
"""With more padding than this allows, picking out the real steps is faster than scoring them all."""

Loss = Callable[[Tensor, Tensor], Tensor]
ExtraLoss = Callable[[RewardModel, int, Crops, Loss, np.random.Generator], Tensor]
"""For a minibatch of so many labelled pairs."""


class Pairs(NamedTuple):
    """Labelled pairs as a model reads them. Inputs are [pairs, 2, steps, ...] and weights [pairs, 2, steps]."""

    inputs: dict[str, Tensor]
    weights: Tensor
    targets: Tensor

    @classmethod
    def of(cls, model: RewardModel, labelled: Iterable[tuple[Query, Choice]]) -> Pairs:
        """Keeps only what the model reads, so the clips can be streamed from the store."""
        inputs, weights, targets = [], [], []
        for query, choice in labelled:
            targets.append(SHARE_OF_FIRST[choice])
            for clip in (query.first, query.second):
                inputs.append({name: clip.padded(name) for name in model.net.columns})
                weights.append(clip.weights)
        longest = max(map(len, weights))
        for i in np.flatnonzero(np.array([len(clip) for clip in weights]) < longest):
            rows = np.minimum(np.arange(longest), len(weights[i]) - 1)
            inputs[i] = {name: column[rows] for name, column in inputs[i].items()}
            weights[i] = np.pad(weights[i], (0, longest - len(weights[i])))
        columns = {name: np.concatenate([clip[name] for clip in inputs]) for name in model.net.columns}
        return cls.of_steps(model, columns, weights, targets)

    @classmethod
    def of_steps(
        cls, model: RewardModel, columns: Mapping[str, np.ndarray], weights: list[np.ndarray], targets: list[float]
    ) -> Pairs:
        """`columns` hold the clips one after another, each with a row for each of its `weights`."""
        shape, device = (len(targets), 2, -1), model.scale.device
        return cls(
            {name: tensor.unflatten(0, shape) for name, tensor in model.tensors(columns).items()},
            torch.as_tensor(np.stack(weights), device=device).view(shape),
            torch.tensor(targets, device=device),
        )

    def join(self, more: Pairs) -> Pairs:
        length = max(self.weights.shape[2], more.weights.shape[2])
        one, other = self._padded(length), more._padded(length)
        inputs = {name: torch.cat([tensor, other.inputs[name]]) for name, tensor in one.inputs.items()}
        return Pairs(inputs, torch.cat([one.weights, other.weights]), torch.cat([one.targets, other.targets]))

    def _padded(self, length: int) -> Pairs:
        if not (n_missing := length - self.weights.shape[2]):
            return self
        slots = torch.arange(length, device=self.weights.device).clamp(max=length - n_missing - 1)
        inputs = {name: tensor.index_select(2, slots) for name, tensor in self.inputs.items()}
        return Pairs(inputs, torch.nn.functional.pad(self.weights, (0, n_missing)), self.targets)

    def take(self, rows: Tensor) -> Pairs:
        inputs = {name: tensor.index_select(0, rows) for name, tensor in self.inputs.items()}
        return Pairs(inputs, self.weights.index_select(0, rows), self.targets.index_select(0, rows))

    def steps(self) -> dict[str, Tensor]:
        return {name: tensor.flatten(0, 2) for name, tensor in self.inputs.items()}

    def used_steps(self) -> dict[str, Tensor]:
        """Without the padding of short clips."""
        return self.steps() if self.weights.all() else {name: x[self.weights > 0] for name, x in self.inputs.items()}

    def rewards(self, predict: Callable[[dict[str, Tensor]], Tensor]) -> Tensor:
        """[members, pairs * 2 * steps], with only the real steps scored."""
        rewards = predict(self.used_steps())
        padded = rewards.new_zeros(len(rewards), self.weights.numel())
        padded[:, self.weights.flatten() > 0] = rewards
        return padded

    def logits(self, predict: Callable[[dict[str, Tensor]], Tensor]) -> Tensor:
        """Each member's log-odds that the first clip wins: [members, pairs]."""
        return preference_logits(self.rewards(predict), self.weights)

    def flat(self) -> np.ndarray:
        """All inputs of each pair, as one row."""
        return torch.cat([tensor.flatten(1).float() for tensor in self.inputs.values()], dim=1).cpu().numpy()


def preference_logits(rewards: Tensor, weights: Tensor) -> Tensor:
    """First return minus second: [members, pairs], from rewards [members, pairs * 2 * steps].

    Weights [crops, pairs, 2, steps] give [members, crops * pairs].
    """
    first, second = (rewards.view(len(rewards), 1, *weights.shape[-3:]) * weights).sum(-1).unbind(-1)
    return (first - second).flatten(1)


def accuracy(model: RewardModel, pairs: Pairs) -> float | None:
    """The share of strict preferences that the ensemble's mean gets right; None if all pairs are tied."""
    strict = pairs.targets != 0.5
    logits = pairs.logits(model.predict).mean(0)
    return (logits * (pairs.targets - 0.5) > 0)[strict].float().mean().item() if strict.any() else None


class Aids(NamedTuple):
    """Ways to get more from few labels; `conf/reward/preference.yaml` explains them. By default there are none."""

    crops: Crops = Crops()
    min_updates: int = 0
    anneal: bool = False
    stop_accuracy: float | None = None
    sparsity: float = 0.0
    unlabelled: ExtraLoss | None = None

    @classmethod
    def of(cls, settings: ModelSettings, unlabelled: ExtraLoss | None = None) -> Aids:
        crops = Crops(*settings.crop_shares, settings.n_crops) if settings.crop_shares else Crops()
        return cls(crops, settings.min_updates, settings.anneal, settings.stop_accuracy, settings.sparsity, unlabelled)


def fit(
    model: RewardModel,
    pairs: Pairs,
    loss_of: Loss,
    optimizer: FlatAdam,
    learning_rate: float,
    batch_size: int,
    epochs: int,
    rng: np.random.Generator,
    aids: Aids = Aids(),  # noqa: B008 (it is immutable)
) -> float:
    """Train every member on all pairs. Returns the labels' mean loss in the last epoch."""
    n_pairs, is_ragged = len(pairs.targets), bool(pairs.weights.count_nonzero() < MOSTLY_USED * pairs.weights.numel())
    n_batches, rate = math.ceil(n_pairs / batch_size), rate_tensor(pairs.targets.device)
    epochs = max(epochs, math.ceil(aids.min_updates / n_batches))

    def learn_from(rows: Tensor, *cropped: Tensor) -> tuple[Tensor, ...]:
        batch = pairs.take(rows)
        weights = cropped[0] if cropped else batch.weights[None]
        logits = preference_logits(batch.rewards(model) if is_ragged else model(batch.steps()), weights)
        targets = batch.targets.repeat(len(weights)).expand_as(logits)
        total = loss = loss_of(logits, targets)
        if aids.sparsity:
            total = total + aids.sparsity / n_pairs * model.net.reliance()
        if aids.unlabelled:
            total = total + aids.unlabelled(model, len(rows), aids.crops, loss_of, rng)
        optimizer.step(total, rate)
        agreement = logits.detach() * (targets - 0.5) > 0
        return loss.detach() * len(rows), agreement.sum(), (targets != 0.5).sum()

    is_ours = all(type(part).__module__.startswith("rlfb.") for part in (model.net, loss_of))
    is_plain = is_ours and not (is_ragged or aids.unlabelled or has_image(model.observation_space))
    learn = Traced(learn_from) if is_plain and epochs * n_batches >= UPDATES_WORTH_TRACING else learn_from
    model.train()
    for epoch in range(epochs):
        rate.fill_(learning_rate * (1 - aids.anneal * epoch / epochs))
        reports = []
        for rows in torch.as_tensor(rng.permutation(n_pairs), device=pairs.targets.device).split(batch_size):
            cropped = [aids.crops.random(pairs.weights[rows], rng)] if aids.crops.shortest < 1 else []
            reports.append(learn(rows, *cropped))
        loss, n_right, n_strict = (torch.stack(column).sum() for column in zip(*reports, strict=True))
        if aids.stop_accuracy and n_right / n_strict > aids.stop_accuracy:
            break
    model.eval()
    return loss.item() / n_pairs


def rescale(model: RewardModel, pairs: Pairs, centre: bool) -> None:
    """Give the labelled steps' rewards a root mean square of 1, after moving their mean to 0 if `centre`."""
    rewards = model.predict(pairs.used_steps()).mean(0)
    model.offset.copy_(rewards.mean() * centre)
    model.scale.copy_((rewards - model.offset).square().mean().sqrt().clamp(min=1e-6))
