"""Action distributions over a batch. Plain functions of tensors: torch's own classes cost more than a small net."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Categoricals(NamedTuple):
    """Independent choices: one [batch, n] tensor of log-probabilities per column of the action."""

    logps: list[Tensor]

    def sample(self) -> Tensor:
        # One uniform draw per choice; torch.multinomial draws one per option.
        totals = [logp.exp().cumsum(-1) for logp in self.logps]
        return torch.stack([(t < torch.rand_like(t[:, -1:]) * t[:, -1:]).sum(-1) for t in totals], dim=1)

    def mode(self) -> Tensor:
        return torch.stack([logp.argmax(-1) for logp in self.logps], dim=1)

    def log_prob(self, actions: Tensor) -> Tensor:
        columns = actions.reshape(len(actions), -1).split(1, dim=1)
        return torch.cat([logp.gather(1, column) for logp, column in zip(self.logps, columns, strict=True)], 1).sum(1)

    def entropy(self) -> Tensor:
        return -torch.stack([(logp.exp() * logp).sum(-1) for logp in self.logps]).sum(0)

    def kl(self, other: Categoricals) -> Tensor:
        """KL(self || other)."""
        return torch.stack([(p.exp() * (p - q)).sum(-1) for p, q in zip(self.logps, other.logps, strict=True)]).sum(0)


class Gaussian(NamedTuple):
    """mean is [batch, n] and log_std [n]."""

    mean: Tensor
    log_std: Tensor

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        squared = ((actions - self.mean) / self.log_std.exp()).square().sum(-1)
        return -0.5 * (squared + len(self.log_std) * math.log(2 * math.pi)) - self.log_std.sum()

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum().expand(len(self.mean))

    def kl(self, other: Gaussian) -> Tensor:
        """KL(self || other)."""
        spread = ((2 * self.log_std).exp() + (self.mean - other.mean).square()) / (2 * other.log_std).exp()
        return (other.log_std - self.log_std + 0.5 * (spread - 1)).sum(-1)


Distribution = Categoricals | Gaussian
