"""The arithmetic of adversarial imitation. A logit is high for the expert, and D = sigmoid(logit)."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

Output = Literal["softplus", "logit", "log_d", "constant"]


def surprise(logits: Tensor, epsilon: float) -> Tensor:
    """-log(sigmoid(logits) + epsilon). With an epsilon of 0, even the worst mistakes have a gradient."""
    return -(logits.sigmoid() + epsilon).log() if epsilon else F.softplus(-logits)


def discriminator_loss(expert: Tensor, learner: Tensor, epsilon: float) -> Tensor:
    """-mean log D(expert) - mean log(1 - D(learner)), which is 1.386 at chance."""
    return surprise(expert, epsilon).mean() + surprise(-learner, epsilon).mean()


def reward_of(logits: Tensor, output: Output, epsilon: float) -> Tensor:
    """`softplus` is -log(1 - D), `log_d` is log D, and `logit` is their sum."""
    match output:
        case "softplus":
            return surprise(-logits, epsilon)
        case "log_d":
            return -surprise(logits, epsilon)
        case "logit":
            return logits
    return torch.ones_like(logits)


def gradient_penalty(logits_of: Callable[..., Tensor], points: Sequence[Tensor], scales: Sequence[Tensor]) -> Tensor:
    """mean |d logit / d x|^2 over the rows of the points, where each input x is counted in units of its scale."""
    points = [point.detach().requires_grad_() for point in points]
    slopes = torch.autograd.grad(logits_of(*points).sum(), points, create_graph=True, materialize_grads=True)
    squares = [(slope * scale).square().sum() for slope, scale in zip(slopes, scales, strict=True)]
    return sum(squares[1:], squares[0]) / len(points[0])


def absorbing_logit(expert_rate: float, learner_rate: float, lowest: float, highest: float) -> float:
    """The best discriminator's logit for the state that every terminated episode enters (Kostrikov et al., 2019).

    That state has no features, so this is just the log of how much more often a step of the expert's ends there.
    It is kept within the logits of other states, which the gradient penalty holds together.
    """
    logit = math.log((expert_rate + 1e-12) / (learner_rate + 1e-12))
    return min(max(logit, lowest), highest)
