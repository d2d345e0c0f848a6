"""Stable-Baselines3's actor-critic networks, for PPO and behaviour cloning."""

from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from torch import Tensor

from rlfb.policies.actor import ActorCritic
from rlfb.policies.distributions import Categoricals, Distribution, Gaussian
from rlfb.policies.sb3 import Activation, SB3Actor
from rlfb.policies.values import ValueNormalizer
from rlfb.policies.view import View


class StandardActor(SB3Actor, ActorCritic):
    stock = stable_baselines3.PPO

    def __init__(
        self,
        context: View,
        net_arch: list[int],
        activation: Activation,
        log_std_init: float,
        normalize_value: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(context, net_arch, activation, log_std_init=log_std_init, **options)
        self.normalizer = ValueNormalizer() if normalize_value else None
        space: Any = context.action_space
        is_box, is_single = isinstance(space, spaces.Box), isinstance(space, spaces.Discrete)
        self._choices = None if is_box else [int(space.n)] if is_single else space.nvec.tolist()

    def value_normalizer(self) -> ValueNormalizer | None:
        return self.normalizer

    def features(self, obs: Any) -> Tensor:
        if self.network.normalize_images and isinstance(obs, Tensor) and obs.dtype == torch.uint8 and obs.is_cpu:
            # In one pass, and in memory that is used again. torch's two blocks are new pages each time.
            return self.network.features_extractor(torch.from_numpy(np.divide(obs.numpy(), 255, dtype=np.float32)))
        return self.network.extract_features(obs)

    def forward(self, inputs: Any) -> tuple[Distribution, Tensor]:
        return self.heads(*self.network.mlp_extractor(self.features(inputs)))

    def heads(self, for_policy: Tensor, for_value: Tensor) -> tuple[Distribution, Tensor]:
        network = self.network
        output, value = network.action_net(for_policy), network.value_net(for_value).squeeze(-1)
        if self._choices is None:
            return Gaussian(output, network.log_std), value
        return Categoricals([logits.log_softmax(-1) for logits in output.split(self._choices, dim=1)]), value
