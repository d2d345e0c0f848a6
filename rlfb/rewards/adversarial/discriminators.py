"""What tells the expert's steps from the learner's. Each is a function of a tuple of tensors, so it can be traced."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlfb.data.transitions import Transitions, obs_columns
from rlfb.rewards.preference.model import RewardModel

LEAST_LOG_PROB = -20.0
"""A narrow policy finds the expert's actions all but impossible, which would leave the reward nothing to learn."""


class Discriminator(nn.Module):
    """GAIL's: one network gives the logit."""

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__()
        self.model = RewardModel(spec)
        self._keys: dict[str, list[str]] = {}

    def _parts(self, batch: Transitions) -> dict[str, tuple[RewardModel, Mapping[str, np.ndarray]]]:
        return {"model": (self.model, batch.columns)}

    def inputs(self, batch: Transitions) -> list[Tensor]:
        tensors = {part: model.tensors(columns) for part, (model, columns) in self._parts(batch).items()}
        self._keys = self._keys or {part: list(named) for part, named in tensors.items()}
        return [tensor.float() for named in tensors.values() for tensor in named.values()]

    def _named(self, inputs: Sequence[Tensor]) -> dict[str, dict[str, Tensor]]:
        remaining = iter(inputs)
        return {part: {key: next(remaining) for key in keys} for part, keys in self._keys.items()}

    def calibrate(self, inputs: Sequence[Tensor]) -> None:
        self.model.net.calibrate(self._named(inputs)["model"])

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(self._named(inputs)["model"])[0]

    def baseline(self, batch: Transitions) -> np.ndarray:
        """What is taken from the network's output to give the logit."""
        return np.zeros(len(batch.terminated), np.float32)


class ShapedDiscriminator(Discriminator):
    """AIRL's (Fu et al., 2018): logit = g(s, a) + gamma (1 - terminated) h(s') - h(s) - log pi(a | s).

    `model` is g, the reward that carries over to other runs.
    """

    def __init__(self, spec: dict[str, Any], gamma: float, log_prob: Callable[[Transitions], np.ndarray]) -> None:
        super().__init__(spec)
        self.potential, self._gamma, self._log_prob = RewardModel(spec | {"inputs": ["obs"]}), gamma, log_prob

    def _parts(self, batch: Transitions) -> dict[str, tuple[RewardModel, Mapping[str, np.ndarray]]]:
        afterwards = obs_columns("obs", batch.next_obs)
        return super()._parts(batch) | {
            "before": (self.potential, batch.columns),
            "after": (self.potential, afterwards),
        }

    def inputs(self, batch: Transitions) -> list[Tensor]:
        tensors = super().inputs(batch)
        return [*tensors, torch.as_tensor(~batch.terminated).to(tensors[0])]

    def calibrate(self, inputs: Sequence[Tensor]) -> None:
        super().calibrate(inputs)
        self.potential.net.calibrate(self._named(inputs)["before"])

    def forward(self, *inputs: Tensor) -> Tensor:
        named = self._named(inputs)
        before, after = self.potential(named["before"])[0], self.potential(named["after"])[0]
        return super().forward(*inputs) + self._gamma * inputs[-1] * after - before

    def baseline(self, batch: Transitions) -> np.ndarray:
        return self._log_prob(batch).clip(min=LEAST_LOG_PROB)
