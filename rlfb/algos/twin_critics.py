"""What SAC and TD3 share."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rlfb.algos.base import AlgoContext
from rlfb.algos.off_policy import OffPolicy, OffPolicySettings
from rlfb.algos.replay import Minibatch, bootstrapped
from rlfb.algos.resetting import reinitialize
from rlfb.policies.optimizer import FlatAdam, flattened
from rlfb.protocols import CONTINUOUS, RESETTABLE_CRITICS


class TwinCriticsSettings(OffPolicySettings):
    def provides(self) -> set[str]:
        return super().provides() | {RESETTABLE_CRITICS}


class TwinCritics(OffPolicy):
    needs = (CONTINUOUS,)
    critic_loss_weight = 1.0
    actor: Any
    critic: Any
    critic_target: Any

    def __init__(self, context: AlgoContext, settings: OffPolicySettings) -> None:
        super().__init__(context, settings)
        self._optimizers = {"actor": FlatAdam(self.actor.parameters()), "critic": FlatAdam(self.critic.parameters())}
        self._targets = {"critic": flattened(self.critic_target.parameters())}
        self._n_updates_due = 0

    def reset_critics(self, n_updates: int) -> None:
        reinitialize(self.critic)
        self.critic_target.load_state_dict(self.critic.state_dict())
        self._optimizers["critic"].forget()
        self._n_updates_due = n_updates

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> Any:
        outcome = super().collect_rollouts(*args, **kwargs)
        if self._n_updates_due:
            self.update(self._n_updates_due, self.batch_size)
            self._n_updates_due = 0
        return outcome

    def _actions(self, chosen: np.ndarray) -> np.ndarray:
        return self.policy.unscale_action(chosen)

    @abstractmethod
    def _next_values(self, next_obs: Any) -> Tensor:
        """What the critics' targets bootstrap from."""

    def _update_critics(self, batch: Minibatch) -> Tensor:
        with torch.no_grad():
            targets = bootstrapped(batch, self._next_values(batch.next_observations))
        first, second = self.critic(batch.observations, batch.actions)
        loss = self.critic_loss_weight * (F.mse_loss(first, targets) + F.mse_loss(second, targets))
        self._optimizers["critic"].step(loss, self._rate)
        return loss.detach()

    def _update_targets(self) -> None:
        for name, target in self._targets.items():
            target.lerp_(self._optimizers[name].flat, self.tau)
