"""Grounding (Kumar et al., 2022): the encoder also learns to predict a description of what it cannot yet see."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.algos.ppo import Minibatch
from rlfb.protocols import TARGETS


class Grounding(nn.Module):
    """The mean squared error of a head on the encoder's output, on evenly spaced steps of a minibatch."""

    def __init__(self, feature_size: int, target_size: int, most_steps: int) -> None:
        super().__init__()
        self._most_steps = most_steps
        with torch.random.fork_rng(devices=[]):  # so that with a weight of 0, the kind of target changes nothing
            self.head = nn.Sequential(
                nn.Linear(feature_size, target_size), nn.ReLU(), nn.Linear(target_size, target_size)
            )

    def forward(self, minibatch: Minibatch) -> Tensor:
        features = minibatch.features
        assert features is not None
        some = slice(None, None, math.ceil(len(features) / self._most_steps))
        targets = torch.as_tensor(minibatch.transitions().extra(TARGETS)[some], device=features.device)
        return F.mse_loss(self.head(features[some]), targets)
