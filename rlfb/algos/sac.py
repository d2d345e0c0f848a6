"""Soft actor-critic."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import stable_baselines3
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from rlfb.algos.base import AlgoContext
from rlfb.algos.twin_critics import Minibatch, TwinCritics, TwinCriticsSettings
from rlfb.data.transitions import Transitions
from rlfb.policies.optimizer import FlatAdam, flattened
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
    critic_loss_weight = 0.5

    def __init__(self, context: AlgoContext, settings: SACSettings) -> None:
        super().__init__(context, settings)
        if self.log_ent_coef is not None:
            self._optimizers["ent_coef"] = FlatAdam([self.log_ent_coef])  # type: ignore[list-item]
        self._target = flattened(self.critic_target.parameters())
        self._actor_step = self._traced(self._actor_gradient)

    def _act(self, obs: Any, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std, _ = self.actor.get_action_dist_params(obs)
        actions = torch.addcmul(mean, log_std.exp(), noise).tanh()
        return actions, squashed_log_prob(noise, log_std, actions)

    def _next_values(self, next_obs: Any, *given: Tensor) -> Tensor:
        noise, ent_coef = given
        actions, log_probs = self._act(next_obs, noise)
        return torch.minimum(*self.critic_target(next_obs, actions)) - ent_coef * log_probs

    def _actor_gradient(self, noise: Tensor, ent_coef: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
        obs = self._obs(columns)
        actions, log_probs = self._act(obs, noise)
        loss = (ent_coef * log_probs - torch.minimum(*self.critic(obs, actions))).mean()
        return self._optimizers["actor"].gradient(loss), loss.detach(), log_probs.detach().mean(0)

    def _learn_from(self, batch: Minibatch, number: int, rate: float) -> dict[str, Tensor]:
        noise, next_noise = (torch.randn_like(batch.actions) for _ in range(2))
        tuner = self._optimizers.get("ent_coef")
        ent_coef = tuner.flat.exp() if tuner else self.ent_coef_tensor
        logged = {"ent_coef": ent_coef, "critic_loss": self._update_critics(batch, rate, next_noise, ent_coef)}
        gradient, logged["actor_loss"], log_prob = self._actor_step(noise, ent_coef, *batch.obs)
        self._optimizers["actor"].apply(gradient, rate)
        if tuner:
            gradient = -(log_prob + float(self.target_entropy))
            logged["ent_coef_loss"] = tuner.flat * gradient
            tuner.apply(gradient, rate)
        if number % self.target_update_interval == 0:
            self._target.lerp_(self._optimizers["critic"].flat, self.tau)
        return logged

    @torch.no_grad()
    def _sample_action(self, learning_starts: int, action_noise: Any = None, n_envs: int = 1) -> tuple[Any, Any]:
        if self.num_timesteps < learning_starts:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        mean, log_std, _ = self.actor.get_action_dist_params(as_tensors(self._last_obs, self.device))
        actions = torch.normal(mean, log_std.exp()).tanh().cpu().numpy()
        return self.policy.unscale_action(actions), actions

    @torch.no_grad()
    def log_prob(self, batch: Transitions) -> np.ndarray:
        view = self.agent.view
        mean, log_std, _ = self.actor.get_action_dist_params(as_tensors(view(batch.obs), self.device))
        actions = as_tensors(self.policy.scale_action(view.from_env(batch.action)), self.device)
        actions = actions.clamp(NEAREST_TO_BOUND - 1, 1 - NEAREST_TO_BOUND)
        return squashed_log_prob((actions.atanh() - mean) / log_std.exp(), log_std, actions)[:, 0].cpu().numpy()

    def _trained_apart_from_the_policy(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self._optimizers, {} if self.log_ent_coef is None else {"log_ent_coef": self.log_ent_coef}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        if "actor.optimizer" in state["optimizers"]:
            state = state | {"optimizers": _from_version_1(state["optimizers"], self._optimizers)}
        return super().load_state_dict(state)


def _from_version_1(saved: dict[str, Any], ours: dict[str, FlatAdam]) -> dict[str, Any]:
    """Those checkpoints hold the state of torch's Adam, which is empty before the first update."""
    converted = {name: optimizer.state_dict() for name, optimizer in ours.items()}
    for name, adam in saved.items():
        if parts := [part for _, part in sorted(adam["state"].items())]:
            mean, square = (torch.cat([part[key].ravel() for part in parts]) for key in ("exp_avg", "exp_avg_sq"))
            converted[name[: -len(".optimizer")]] = {"mean": mean, "square": square, "n_steps": parts[0]["step"]}
    return converted
