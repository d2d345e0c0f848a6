"""Twin delayed DDPG."""

from typing import Any

import stable_baselines3
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from rlfb.algos.base import AlgoContext
from rlfb.algos.replay import Minibatch
from rlfb.algos.twin_critics import TwinCritics, TwinCriticsSettings
from rlfb.policies.optimizer import flattened


class TD3Settings(TwinCriticsSettings):
    policy_delay: PositiveInt
    target_policy_noise: NonNegativeFloat
    target_noise_clip: NonNegativeFloat
    action_noise: NonNegativeFloat

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {"action_noise": "interval(0.05, 0.5)"}


class TD3(TwinCritics, stable_baselines3.TD3):
    policy_name = "td3"
    reported = ("critic_loss", "actor_loss")

    def __init__(self, context: AlgoContext, settings: TD3Settings) -> None:
        super().__init__(context, settings)
        self._targets["actor"], self._noise = flattened(self.actor_target.parameters()), settings.action_noise

    @torch.no_grad()
    def _explore(self, obs: Any) -> tuple[Tensor]:
        actions = self.actor(obs)
        return (actions.add(torch.randn_like(actions), alpha=self._noise).clamp(-1, 1),)

    def _next_values(self, next_obs: Any) -> Tensor:
        actions = self.actor_target(next_obs)
        noise = (torch.randn_like(actions) * self.target_policy_noise).clamp(
            -self.target_noise_clip, self.target_noise_clip
        )
        return torch.minimum(*self.critic_target(next_obs, (actions + noise).clamp(-1, 1)))

    def _learn_from(self, batch: Minibatch, is_full: bool) -> tuple[Tensor, ...]:
        critic_loss = self._update_critics(batch)
        if not is_full:
            return (critic_loss,)
        actor_loss = -self.critic.q1_forward(batch.observations, self.actor(batch.observations)).mean()
        self._optimizers["actor"].step(actor_loss, self._rate)
        self._update_targets()
        return critic_loss, actor_loss.detach()

    def _is_full(self, number: int) -> bool:
        return self._n_updates % self.policy_delay == 0
