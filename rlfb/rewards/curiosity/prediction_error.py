"""What ICM and RND share: the bonus is the error of a network that keeps learning from the agent's steps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from rlfb.data.history import History, was_lost
from rlfb.data.transitions import Transitions
from rlfb.policies.linear import quicken_linear_layers
from rlfb.policies.optimizer import FlatAdam
from rlfb.protocols import REWARD_LEARNER, Metrics, Reward, RunContext, Watcher
from rlfb.registry import Settings, around
from rlfb.rewards.curiosity.prediction_encoder import Inputs

STEPS_PER_PASS = 128
STEPS_IN_MEAN = 4096
"""The mean error is that of about so many of the newest steps, since errors shrink a hundredfold over a run."""
SAMPLED_FOR_STATISTICS = 256


class PredictionSettings(Settings):
    normalize: bool
    normalize_observations: bool
    learning_rate: PositiveFloat
    batch_size: PositiveInt
    update_proportion: Annotated[float, Field(gt=0, le=1000)]

    def search_space(self) -> dict[str, str]:
        return {
            "learning_rate": around(self.learning_rate, 10),
            "update_proportion": around(self.update_proportion, 4, most=1000),
        }


class Predictor(nn.Module, ABC):
    @abstractmethod
    def errors(self, batch: Transitions, n_envs: int | None = None) -> Tensor:
        """One for each step. With `n_envs`, the batch is a stretch of the history: rows that far apart follow on."""

    @abstractmethod
    def loss(self, batch: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """And numbers to log."""


def mean_over_outcomes(values: Tensor, batch: Transitions) -> Tensor:
    """Without the steps in which the env failed."""
    counts = torch.as_tensor(~was_lost(batch), device=values.device)
    return (values * counts).sum() / counts.sum().clamp(min=1)


class PredictionError(Reward):
    """The bonus is min(scale * error, 1); with `normalize`, errors are in units of their recent mean.

    On-policy, a rollout is scored before the network learns from it. Replayed steps are scored whenever they are
    sampled, or a step would stay as novel as it was on the day.
    """

    needs = (REWARD_LEARNER,)
    name: ClassVar[str]

    def __init__(
        self,
        context: RunContext,
        settings: PredictionSettings,
        scale: float,
        build: Callable[[Inputs], Predictor],
        trains_itself: bool = True,
    ) -> None:
        self._settings, self._scale, self._total = settings, scale, context.total_timesteps
        self._rng = np.random.default_rng([context.seed, *self.name.encode()])
        self.inputs = Inputs(context.task.observation_space, settings.normalize_observations, context.device)
        with torch.random.fork_rng(devices=[]):  # the policy draws the same actions with and without a bonus
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            self.net = build(self.inputs).to(context.device)
        quicken_linear_layers(self.net)
        self._optimizer = FlatAdam(self.net.parameters()) if trains_itself else None
        self.changes_often, self._column = context.agent.replays, f"bonus.{self.name}"
        self._seen_until, self._mean_error = 0, 0.0

    @torch.no_grad()
    def _errors(self, batch: Transitions, n_envs: int | None = None) -> np.ndarray:
        errors = torch.cat([self.net.errors(part, n_envs) for part in batch.split(STEPS_PER_PASS)])
        return errors.cpu().numpy() * ~was_lost(batch)

    def _bonus(self, errors: np.ndarray) -> np.ndarray:
        unit = self._mean_error if self._settings.normalize and self._mean_error else 1.0
        return np.minimum(errors / unit * self._scale, 1, dtype=np.float32)

    def score(self, batch: Transitions) -> np.ndarray:
        stored = batch.columns.get(self._column)
        return self._bonus(self._errors(batch)) if stored is None else stored

    def watcher(self) -> Watcher | None:
        return self.score if self._seen_until else None

    def update(self, history: History) -> Metrics:
        settings, before, steps = self._settings, self._seen_until * history.n_envs, history.stop * history.n_envs
        done, due = (math.ceil(n * settings.update_proportion / settings.batch_size) for n in (before, steps))
        if self.changes_often and done == due:
            return {}
        places, self._seen_until = history.index(self._seen_until), history.stop
        some = self._rng.permutation(len(places[0]))[:SAMPLED_FOR_STATISTICS]
        self.inputs.learn(history.at(places[0][some], places[1][some]).next_obs)
        errors = self._errors(history.at(*places), history.n_envs)
        self._mean_error += min(len(errors) / min(steps, STEPS_IN_MEAN), 1) * (float(errors.mean()) - self._mean_error)
        bonus = self._bonus(errors)
        if not self.changes_often:
            history.write(self._column, *places, bonus)
        numbers = {"error": errors.mean(), "bonus": bonus.mean(), "bonus_std": bonus.std()}
        numbers |= self._train(history, due - done)
        is_news = steps * 100 // self._total > before * 100 // self._total  # each report makes a row of metrics
        return {f"{self.name}/{key}": float(value) for key, value in numbers.items()} if is_news else {}

    def _train(self, history: History, n_updates: int) -> dict[str, Any]:
        """On steps from all that the run keeps: the last rollout, or the replay buffer."""
        if self._optimizer is None:
            return {}
        reports, span = [], (history.start * history.n_envs, history.stop * history.n_envs)
        for _ in range(n_updates):
            places = np.divmod(self._rng.integers(*span, self._settings.batch_size), history.n_envs)
            loss, report = self.net.loss(history.at(*places))
            self._optimizer.step(loss, self._settings.learning_rate)
            reports.append({key: value.detach() for key, value in report.items()})
        return {key: sum(report[key] for report in reports) / n_updates for key in (reports[0] if reports else ())}

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.net.state_dict(),
            "inputs": self.inputs.state_dict(),
            "optimizer": self._optimizer and self._optimizer.state_dict(),
            "rng": self._rng.bit_generator.state,
            "seen_until": self._seen_until,
            "mean_error": self._mean_error,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.net.load_state_dict(state["weights"])
        self.inputs.load_state_dict(state["inputs"])
        if self._optimizer:
            self._optimizer.load_state_dict(state["optimizer"])
        self._rng.bit_generator.state = state["rng"]
        self._seen_until, self._mean_error = state["seen_until"], state["mean_error"]
