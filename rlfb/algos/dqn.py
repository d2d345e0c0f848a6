"""Deep Q-learning."""

from typing import Annotated, Any

import numpy as np
import stable_baselines3
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from rlfb.algos.base import AlgoContext, Share
from rlfb.algos.off_policy import OffPolicy, OffPolicySettings
from rlfb.algos.replay import Minibatch, bootstrapped
from rlfb.policies.optimizer import FlatAdam
from rlfb.protocols import DISCRETE
from rlfb.registry import around


class DQNSettings(OffPolicySettings):
    target_update_interval: PositiveInt
    exploration_fraction: Annotated[float, Field(gt=0, le=1)]
    exploration_initial_eps: Share
    exploration_final_eps: Share
    max_grad_norm: PositiveFloat

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {
            "target_update_interval": around(self.target_update_interval, 4),
            "exploration_fraction": "interval(0.05, 0.5)",
            "exploration_final_eps": "interval(0.0, 0.1)",
        }


class DQN(OffPolicy, stable_baselines3.DQN):
    needs = (DISCRETE,)
    policy_name = "dqn"
    reported = ("loss",)

    def __init__(self, context: AlgoContext, settings: DQNSettings) -> None:
        super().__init__(context, settings)
        self._optimizers = {"policy": FlatAdam(self.q_net.parameters(), settings.max_grad_norm)}
        self.exploration_rate = settings.exploration_initial_eps

    @torch.no_grad()
    def _explore(self, obs: Any) -> tuple[Tensor]:
        return (self.q_net(obs).argmax(1),)

    def _actions(self, chosen: np.ndarray) -> np.ndarray:
        """Each env explores by itself; SB3 makes all of them explore in the same step."""
        rng = self.action_space.np_random
        if len(explorers := (rng.random(len(chosen)) < self.exploration_rate).nonzero()[0]):
            chosen[explorers] = rng.integers(self.action_space.n, size=len(explorers))  # type: ignore[attr-defined]
        return chosen

    def _learn_from(self, batch: Minibatch, is_full: bool) -> tuple[Tensor, ...]:
        with torch.no_grad():
            targets = bootstrapped(batch, self.q_net_target(batch.next_observations).amax(1, keepdim=True))
        loss = F.smooth_l1_loss(self.q_net(batch.observations).gather(1, batch.actions), targets)
        self._optimizers["policy"].step(loss, self._rate)
        return (loss.detach(),)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"n_calls": self._n_calls, "exploration_rate": self.exploration_rate}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        self._n_calls, self.exploration_rate = state["n_calls"], state["exploration_rate"]
        return super().load_state_dict(state)
