"""Soft actor-critic."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import stable_baselines3
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from rlfb.algos.base import AlgoContext
from rlfb.algos.replay import Minibatch
from rlfb.algos.twin_critics import TwinCritics, TwinCriticsSettings
from rlfb.data.transitions import Transitions
from rlfb.policies.optimizer import FlatAdam
from rlfb.policies.view import as_tensors
from rlfb.protocols import LOG_PROBABILITIES

NEAREST_TO_BOUND = 1e-3
"""An action at its bound has an infinite tanh argument, so `log_prob` moves it inwards by this much."""


def squashed_log_prob(noise: Tensor, log_std: Tensor, actions: Tensor) -> Tensor:
    """The log-density of actions = tanh(mean + std * noise), from [N, A] each to [N, 1]."""
    gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
    return (gaussian - (1 + 1e-6 - actions.square()).log()).sum(1, keepdim=True)


class SACSettings(TwinCriticsSettings):
    ent_coef: NonNegativeFloat | Annotated[str, Field(pattern=r"^auto(_\d*\.?\d*[1-9]\d*\.?\d*)?$")]
    target_entropy: float | Literal["auto"]
    target_update_interval: PositiveInt

    def provides(self) -> set[str]:
        return super().provides() | {LOG_PROBABILITIES}

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {"ent_coef": "choice(auto_0.05, auto_0.2, auto)"}

    def unused(self, task: Any) -> dict[str, str]:
        fixed = {} if isinstance(self.ent_coef, str) else {"target_entropy": "ent_coef is a fixed number"}
        return super().unused(task) | fixed


class SAC(TwinCritics, stable_baselines3.SAC):
    policy_name = "sac"
    reported = ("ent_coef", "critic_loss", "actor_loss", "ent_coef_loss")
    critic_loss_weight = 0.5

    def __init__(self, context: AlgoContext, settings: SACSettings) -> None:
        super().__init__(context, settings)
        if self.log_ent_coef is not None:
            self._optimizers["ent_coef"] = FlatAdam([self.log_ent_coef])  # type: ignore[list-item]

    def _sampled(self, obs: Any) -> tuple[Tensor, Tensor]:
        mean, log_std, _ = self.actor.get_action_dist_params(obs)
        noise = torch.randn_like(mean)
        actions = torch.addcmul(mean, log_std.exp(), noise).tanh()
        return actions, squashed_log_prob(noise, log_std, actions)

    @torch.no_grad()
    def _explore(self, obs: Any) -> tuple[Tensor]:
        return self._sampled(obs)[:1]

    def _ent_coef(self) -> Tensor:
        return self.ent_coef_tensor if self.log_ent_coef is None else self.log_ent_coef.detach().exp()

    def _next_values(self, next_obs: Any) -> Tensor:
        actions, log_probs = self._sampled(next_obs)
        return torch.minimum(*self.critic_target(next_obs, actions)) - self._ent_coef() * log_probs

    def _learn_from(self, batch: Minibatch, is_full: bool) -> tuple[Tensor, ...]:
        ent_coef = self._ent_coef()
        actions, log_probs = self._sampled(batch.observations)
        critic_loss = self._update_critics(batch)
        actor_loss = (ent_coef * log_probs - torch.minimum(*self.critic(batch.observations, actions))).mean()
        self._optimizers["actor"].step(actor_loss, self._rate)
        logged = [ent_coef, critic_loss, actor_loss.detach()]
        if tuner := self._optimizers.get("ent_coef"):
            gradient = -(log_probs.detach().mean(0) + float(self.target_entropy))
            logged.append(tuner.flat * gradient)
            tuner.apply(gradient, self._rate)
        if is_full:
            self._update_targets()
        return tuple(logged)

    def _is_full(self, number: int) -> bool:
        return number % self.target_update_interval == 0

    @torch.no_grad()
    def log_prob(self, batch: Transitions) -> np.ndarray:
        view = self.agent.view
        mean, log_std, _ = self.actor.get_action_dist_params(as_tensors(view(batch.obs), self.device))
        actions = as_tensors(self.policy.scale_action(view.from_env(batch.action)), self.device)
        actions = actions.clamp(NEAREST_TO_BOUND - 1, 1 - NEAREST_TO_BOUND)
        return squashed_log_prob((actions.atanh() - mean) / log_std.exp(), log_std, actions)[:, 0].cpu().numpy()

    def _tensors(self) -> dict[str, Tensor]:
        return {} if self.log_ent_coef is None else {"log_ent_coef": self.log_ent_coef}
