"""What SAC and TD3 share: Stable-Baselines3's networks and update rules, with less Python around them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional as F

from rlfb.algos.base import AlgoContext
from rlfb.algos.off_policy import OffPolicy, OffPolicySettings
from rlfb.algos.resetting import reinitialize
from rlfb.data.spaces import has_image, leaves
from rlfb.data.transitions import obs_columns
from rlfb.policies.optimizer import FlatAdam
from rlfb.policies.tracing import Traced
from rlfb.protocols import CONTINUOUS, RESETTABLE_CRITICS

VECTOR_ROWS_PER_SAMPLE = 8192


class TwinCriticsSettings(OffPolicySettings):
    def provides(self) -> set[str]:
        return super().provides() | {RESETTABLE_CRITICS}


class Minibatch(NamedTuple):
    """Observations are tuples of columns, since a traced function takes only tensors."""

    obs: tuple[Tensor, ...]
    next_obs: tuple[Tensor, ...]
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    """0 after a termination."""


class TwinCritics(OffPolicy):
    needs = (CONTINUOUS,)
    critic_loss_weight = 1.0
    actor: Any
    critic: Any
    critic_target: Any

    def __init__(self, context: AlgoContext, settings: OffPolicySettings) -> None:
        super().__init__(context, settings)
        self._optimizers = {"actor": FlatAdam(self.actor.parameters()), "critic": FlatAdam(self.critic.parameters())}
        self._names, self._has_image = list(leaves(self.observation_space)), has_image(self.observation_space)
        self._critic_step = self._traced(self._critic_gradient)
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

    def _traced(self, function: Callable[..., tuple[Tensor, ...]]) -> Callable[..., tuple[Tensor, ...]]:
        # Tracing needs what SB3's preprocessing does with a Box: it checks the values of other spaces in Python.
        all_boxes = all(isinstance(leaf, spaces.Box) for leaf in leaves(self.observation_space).values())
        is_ours = type(self).__module__.startswith("rlfb.algos.")
        traces = is_ours and self.device.type == "cpu" and all_boxes and not self._has_image
        return Traced(function, self.agent) if traces else function

    def _obs(self, columns: tuple[Tensor, ...]) -> Any:
        space = self.observation_space
        return dict(zip(space.keys(), columns, strict=True)) if isinstance(space, spaces.Dict) else columns[0]

    @abstractmethod
    def _next_values(self, next_obs: Any, *given: Tensor) -> Tensor:
        """What the critics' targets bootstrap from."""

    @abstractmethod
    def _learn_from(self, batch: Minibatch, number: int, rate: float) -> dict[str, Tensor]:
        """One update, the `number`th of its round. Returns what to log."""

    def _critic_gradient(
        self, actions: Tensor, rewards: Tensor, discounts: Tensor, *rest: Tensor
    ) -> tuple[Tensor, ...]:
        """`rest` is the columns of the observations, those of the next ones, and what `_next_values` is given."""
        n = len(self._names)
        with torch.no_grad():
            targets = rewards + discounts * self._next_values(self._obs(rest[n : 2 * n]), *rest[2 * n :])
        first, second = self.critic(self._obs(rest[:n]), actions)
        loss = self.critic_loss_weight * (F.mse_loss(first, targets) + F.mse_loss(second, targets))
        return self._optimizers["critic"].gradient(loss), loss.detach()

    def _update_critics(self, batch: Minibatch, rate: float, *given: Tensor) -> Tensor:
        gradient, loss = self._critic_step(*batch[2:], *batch.obs, *batch.next_obs, *given)
        self._optimizers["critic"].apply(gradient, rate)
        return loss

    def update(self, gradient_steps: int, batch_size: int) -> None:
        rate, logged = self.lr_schedule(self._current_progress_remaining), dict[str, Any]()
        for number, batch in enumerate(self._minibatches(gradient_steps, batch_size)):
            self._n_updates += 1
            logged |= self._learn_from(batch, number, rate)
        for name, value in (logged | {"learning_rate": rate, "n_updates": self._n_updates}).items():
            self.logger.record(f"train/{name}", value)

    def _minibatches(self, n_batches: int, batch_size: int) -> Iterator[Minibatch]:
        """Several are drawn at once, since a sample's cost is mostly per call."""
        replay: Any = self.replay_buffer
        per_sample = 1 if self._has_image else max(VECTOR_ROWS_PER_SAMPLE // batch_size, 1)
        for done in range(0, n_batches, per_sample):
            drawn = replay.sample(min(per_sample, n_batches - done) * batch_size)
            columns = [drawn.actions, drawn.rewards, (1 - drawn.dones) * drawn.discounts]
            for obs in (drawn.observations, drawn.next_observations):
                columns += map(obs_columns("obs", obs).__getitem__, self._names)
            for actions, rewards, discounts, *both in zip(*(c.split(batch_size) for c in columns), strict=True):
                n = len(self._names)
                yield Minibatch(tuple(both[:n]), tuple(both[n:]), actions, rewards, discounts)

    def _trained_apart_from_the_policy(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return self._optimizers, {}
