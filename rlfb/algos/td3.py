"""Twin delayed DDPG."""

from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from pydantic import NonNegativeFloat, PositiveInt
from stable_baselines3.common.noise import NormalActionNoise
from torch import Tensor

from rlfb.algos.base import AlgoContext
from rlfb.algos.twin_critics import Minibatch, TwinCritics, TwinCriticsSettings
from rlfb.policies.optimizer import flattened


class TD3Settings(TwinCriticsSettings):
    policy_delay: PositiveInt
    target_policy_noise: NonNegativeFloat
    target_noise_clip: NonNegativeFloat
    action_noise: NonNegativeFloat

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {"action_noise": "interval(0.05, 0.5)"}

    def for_sb3(self, action_space: spaces.Space) -> dict[str, Any]:
        zeros = np.zeros(action_space.shape or ())
        return super().for_sb3(action_space) | {"action_noise": NormalActionNoise(zeros, zeros + self.action_noise)}


class TD3(TwinCritics, stable_baselines3.TD3):
    policy_name = "td3"

    def __init__(self, context: AlgoContext, settings: TD3Settings) -> None:
        super().__init__(context, settings)
        self._targets = [flattened(net.parameters()) for net in (self.actor_target, self.critic_target)]
        self._actor_step = self._traced(self._actor_gradient)

    def _next_values(self, next_obs: Any, *given: Tensor) -> Tensor:
        return torch.minimum(*self.critic_target(next_obs, (self.actor_target(next_obs) + given[0]).clamp(-1, 1)))

    def _actor_gradient(self, *columns: Tensor) -> tuple[Tensor, Tensor]:
        obs = self._obs(columns)
        loss = -self.critic.q1_forward(obs, self.actor(obs)).mean()
        return self._optimizers["actor"].gradient(loss), loss.detach()

    def _learn_from(self, batch: Minibatch, number: int, rate: float) -> dict[str, Tensor]:
        noise = torch.empty_like(batch.actions).normal_(0, self.target_policy_noise)
        noise.clamp_(-self.target_noise_clip, self.target_noise_clip)
        logged = {"critic_loss": self._update_critics(batch, rate, noise)}
        if self._n_updates % self.policy_delay == 0:
            gradient, logged["actor_loss"] = self._actor_step(*batch.obs)
            self._optimizers["actor"].apply(gradient, rate)
            for target, optimizer in zip(self._targets, self._optimizers.values(), strict=True):
                target.lerp_(optimizer.flat, self.tau)
        return logged
