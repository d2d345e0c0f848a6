"""PPO's arithmetic, the same for every policy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

ClipRange = Any
"""A float, or a tensor of one where it falls over the run."""


def advantages(
    rewards: np.ndarray, values: np.ndarray, next_values: np.ndarray, done: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al., 2016). All arrays are [time, env].

    `next_values` is the value of each step's true next state: 0 after a termination, not after a time limit.
    """
    estimates = rewards + gamma * next_values - values
    carry = (gamma * gae_lambda * ~done).astype(estimates.dtype)
    for t in reversed(range(len(rewards) - 1)):
        estimates[t] += carry[t] * estimates[t + 1]
    return estimates


def clipped_objective(log_ratio: Tensor, advantage: Tensor, clip_range: ClipRange) -> Tensor:
    """-mean(min(r A, clip(r, 1 - c, 1 + c) A)), where r is the new probability of an action over its old one."""
    ratio = log_ratio.exp()
    return -torch.min(ratio * advantage, ratio.clamp(1 - clip_range, 1 + clip_range) * advantage).mean()


def clipped_value_loss(values: Tensor, old_values: Tensor, targets: Tensor, clip_range: ClipRange) -> Tensor:
    """mean(max((v - t)^2, (clip(v, old - c, old + c) - t)^2)), as in OpenAI Baselines. SB3's has no max."""
    clipped = values.clamp(old_values - clip_range, old_values + clip_range)
    return torch.max((values - targets).square(), (clipped - targets).square()).mean()


def standardized(values: Tensor) -> Tensor:
    if len(values) == 1:
        return values
    std, mean = torch.std_mean(values)
    return (values - mean) / (std + 1e-8)
