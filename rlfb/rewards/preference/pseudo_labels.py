"""SURF's use of pairs that nobody has labelled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rlfb.rewards.preference.crops import Crops
from rlfb.rewards.preference.fitting import Loss, Pairs, preference_logits
from rlfb.rewards.preference.model import RewardModel


def pseudo_label_loss(verdicts: Tensor, logits: Tensor, confidence: float, loss_of: Loss) -> Tensor:
    """The loss of `logits` against each sure verdict, averaged over all pairs. Both are log-odds [members, pairs]."""
    is_sure = torch.sigmoid(verdicts.abs()) >= confidence
    if not is_sure.any():
        return logits.new_zeros(())
    return loss_of(logits[is_sure][None], (verdicts[is_sure][None] > 0).float()) * is_sure.float().mean()


@dataclass(frozen=True)
class PseudoLabels:
    """Each member learns its own verdict on the middle of a pair, from crops of that pair."""

    draw: Callable[[int, np.random.Generator], Pairs]
    ratio: int
    """Unlabelled pairs for each labelled one in a minibatch."""
    confidence: float

    def __call__(
        self, model: RewardModel, n_labelled: int, crops: Crops, loss_of: Loss, rng: np.random.Generator
    ) -> Tensor:
        pairs = self.draw(self.ratio * n_labelled, rng)
        rewards = model(pairs.steps())
        verdicts = preference_logits(rewards.detach(), crops.middle(pairs.weights)).repeat(1, crops.number)
        logits = preference_logits(rewards, crops.random(pairs.weights, rng))
        return pseudo_label_loss(verdicts, logits, self.confidence, loss_of)
