"""TD3 on Stable-Baselines3's networks, with its update rule and less Python around it."""

from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from pydantic import NonNegativeFloat, PositiveInt
from stable_baselines3.common.noise import NormalActionNoise
from torch import Tensor
from torch.nn import functional as F

from rlfb.algos.base import AlgoContext
from rlfb.algos.off_policy import OffPolicy, OffPolicySettings
from rlfb.data.spaces import has_image, leaves
from rlfb.data.transitions import obs_columns
from rlfb.policies.optimizer import FlatAdam, flattened
from rlfb.policies.tracing import Traced
from rlfb.protocols import CONTINUOUS

VECTOR_ROWS_PER_SAMPLE = 8192


class TD3Settings(OffPolicySettings):
    policy_delay: PositiveInt
    target_policy_noise: NonNegativeFloat
    target_noise_clip: NonNegativeFloat
    action_noise: NonNegativeFloat

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {"action_noise": "interval(0.05, 0.5)"}

    def for_sb3(self, action_space: spaces.Space) -> dict[str, Any]:
        zeros = np.zeros(action_space.shape or ())
        return super().for_sb3(action_space) | {"action_noise": NormalActionNoise(zeros, zeros + self.action_noise)}


class TD3(OffPolicy, stable_baselines3.TD3):
    needs = (CONTINUOUS,)
    policy_name = "td3"

    def __init__(self, context: AlgoContext, settings: TD3Settings) -> None:
        super().__init__(context, settings)
        self._optimizers = {"actor": FlatAdam(self.actor.parameters()), "critic": FlatAdam(self.critic.parameters())}
        self._targets = [flattened(net.parameters()) for net in (self.actor_target, self.critic_target)]
        self._names, self._has_image = list(leaves(self.observation_space)), has_image(self.observation_space)
        # Tracing needs what SB3's preprocessing does with a Box: it checks the values of other spaces in Python.
        all_boxes = all(isinstance(leaf, spaces.Box) for leaf in leaves(self.observation_space).values())
        traces = type(self) is TD3 and self.device.type == "cpu" and all_boxes and not self._has_image
        self._critic_step, self._actor_step = (
            Traced(function, self.agent) if traces else function
            for function in (self._critic_gradient, self._actor_gradient)
        )

    def _obs(self, columns: tuple[Tensor, ...]) -> Any:
        space = self.observation_space
        return dict(zip(space.keys(), columns, strict=True)) if isinstance(space, spaces.Dict) else columns[0]

    def _critic_gradient(
        self, actions: Tensor, rewards: Tensor, discounts: Tensor, noise: Tensor, *both: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`both` is the columns of the observations, then those of the next ones."""
        obs, next_obs = self._obs(both[: len(self._names)]), self._obs(both[len(self._names) :])
        with torch.no_grad():
            next_actions = (self.actor_target(next_obs) + noise).clamp(-1, 1)
            targets = rewards + discounts * torch.minimum(*self.critic_target(next_obs, next_actions))
        first, second = self.critic(obs, actions)
        loss = F.mse_loss(first, targets) + F.mse_loss(second, targets)
        return self._optimizers["critic"].gradient(loss), loss.detach()

    def _actor_gradient(self, *columns: Tensor) -> tuple[Tensor, Tensor]:
        obs = self._obs(columns)
        loss = -self.critic.q1_forward(obs, self.actor(obs)).mean()
        return self._optimizers["actor"].gradient(loss), loss.detach()

    def update(self, gradient_steps: int, batch_size: int) -> None:
        rate = self.lr_schedule(self._current_progress_remaining)
        per_sample = 1 if self._has_image else max(VECTOR_ROWS_PER_SAMPLE // batch_size, 1)
        losses = {}
        for done in range(0, gradient_steps, per_sample):
            for batch in self._minibatches(min(per_sample, gradient_steps - done), batch_size):
                self._n_updates += 1
                gradient, losses["critic"] = self._critic_step(*batch)
                self._optimizers["critic"].apply(gradient, rate)
                if self._n_updates % self.policy_delay == 0:
                    gradient, losses["actor"] = self._actor_step(*batch[4 : 4 + len(self._names)])
                    self._optimizers["actor"].apply(gradient, rate)
                    for target, optimizer in zip(self._targets, self._optimizers.values(), strict=True):
                        target.lerp_(optimizer.flat, self.tau)
        logged = {f"{name}_loss": loss for name, loss in losses.items()}
        for name, value in (logged | {"learning_rate": rate, "n_updates": self._n_updates}).items():
            self.logger.record(f"train/{name}", value)

    def _minibatches(self, n_batches: int, batch_size: int) -> Any:
        """Drawn at once, since a sample's cost is mostly per call. Each is the arguments of `_critic_gradient`."""
        replay: Any = self.replay_buffer
        drawn = replay.sample(n_batches * batch_size)
        noise = torch.empty_like(drawn.actions).normal_(0, self.target_policy_noise)
        columns = [drawn.actions, drawn.rewards, (1 - drawn.dones) * drawn.discounts]
        columns.append(noise.clamp_(-self.target_noise_clip, self.target_noise_clip))
        for obs in (drawn.observations, drawn.next_observations):
            columns += map(obs_columns("obs", obs).__getitem__, self._names)
        return zip(*(column.split(batch_size) for column in columns), strict=True)

    def _trained_apart_from_the_policy(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self._optimizers, {}
