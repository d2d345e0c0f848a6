"""Standardising value targets, as VPT does."""

import torch
from torch import Tensor, nn


class ValueNormalizer(nn.Module):
    """Debiased moving averages of the value targets. They are buffers, so no optimiser can move them."""

    DECAY = 0.99999
    running_mean: Tensor
    running_mean_sq: Tensor
    debiasing_term: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("running_mean", torch.zeros(1))
        self.register_buffer("running_mean_sq", torch.zeros(1))
        self.register_buffer("debiasing_term", torch.zeros(()))

    def _mean_std(self) -> tuple[Tensor, Tensor]:
        weight = self.debiasing_term.clamp(min=1e-5)
        mean = self.running_mean / weight
        return mean, (self.running_mean_sq / weight - mean**2).clamp(min=0.01).sqrt()

    def normalize(self, targets: Tensor) -> Tensor:
        """Take these targets into the averages, then standardise them."""
        self.running_mean.lerp_(targets.mean(), 1 - self.DECAY)
        self.running_mean_sq.lerp_(targets.square().mean(), 1 - self.DECAY)
        self.debiasing_term.lerp_(targets.new_ones(()), 1 - self.DECAY)
        mean, std = self._mean_std()
        return (targets - mean) / std

    def denormalize(self, values: Tensor) -> Tensor:
        mean, std = self._mean_std()
        return values * std + mean
