"""Behaviour cloning: fit any actor-critic policy to what a demonstrator does."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from stable_baselines3.common.logger import Logger
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.algos.actor_critic import ActorCriticSettings
from rlfb.algos.base import AlgoContext, Algorithm, pop_logged
from rlfb.algos.playback import Playback
from rlfb.data.transitions import Transitions
from rlfb.errors import RlfbError
from rlfb.policies.actor import ActorCritic
from rlfb.policies.optimizer import FlatAdam
from rlfb.policies.view import as_tensors
from rlfb.protocols import SCRIPTED_PLAYER, TARGETS, TRUE_REWARD, Metrics, Player, Task
from rlfb.registry import DemonstrationSettings, around


class BCSettings(ActorCriticSettings, DemonstrationSettings):
    demonstrator: str
    n_steps: PositiveInt
    gradient_steps: PositiveInt
    sequence_length: PositiveInt
    buffer_size: PositiveInt
    weight_decay: NonNegativeFloat
    target_coef: NonNegativeFloat

    def needs(self) -> dict[str, str]:
        is_scripted = self.demonstrator == "scripted" and not self.demonstrations
        return super().needs() | ({"demonstrator=scripted": SCRIPTED_PLAYER} if is_scripted else {})

    def provides(self) -> set[str]:
        """Cloning reads no reward, so the default `reward=env` must not be refused where the env has none."""
        return {TRUE_REWARD}

    def conflicts(self, at: str) -> Iterator[str]:
        yield from super().conflicts(at)
        if self.demonstrations and self.demonstrator != "scripted":
            yield f"{at}.demonstrations and {at}.demonstrator both say whom to clone. Set only one."

    def unused(self, task: Task) -> dict[str, str]:
        return super().unused(task) | ({"target_coef": "demonstrations have no targets"} if self.demonstrations else {})

    def search_space(self) -> dict[str, str]:
        own = {"gradient_steps": around(self.gradient_steps, 2), "weight_decay": "choice(0.0, 0.01, 0.1)"}
        return super().search_space() | own

    def stored_steps(self, n_envs: int, total_timesteps: int) -> dict[str, int]:
        return {
            "buffer_size": min(self.buffer_size, total_timesteps),
            "n_steps": max(self.n_steps, self.sequence_length) * n_envs,
        }


class BC(Algorithm):
    """The demonstrator plays `n_steps` in every env, then the policy trains on sequences from the history.

    Stored demonstrations are played back in the place of the envs, so the history is their shuffling buffer.
    """

    agent: ActorCritic
    gamma = 0.0
    _demonstrator: Player | None = None
    _playback: Playback

    def __init__(self, context: AlgoContext, settings: BCSettings) -> None:
        self.settings, self.num_timesteps, self._logger = settings, 0, Logger(None, [])
        self.agent = settings.make_actor(context)
        self._rng = np.random.default_rng([context.seed, 1])
        if path := settings.demonstrations:
            episodes = context.task.demonstrations(Path(path), settings.n_episodes, settings.action_scale)
            if settings.sequence_length > 1 and not episodes.are_sequences:
                raise RlfbError(f"{path} holds loose steps, not episodes. Set algo.sequence_length=1.")
            self._playback = Playback(episodes, path, context.seed)
            context = replace(context, envs=self._playback)
        elif settings.demonstrator == "scripted":
            self._demonstrator = context.task.scripted_player(context.envs, self._rng)
        else:
            self._demonstrator = context.load_player(settings.demonstrator)
        self.recorder, self._probe = context.recorder(self.agent), nn.Sequential()
        if settings.target_coef and self._demonstrator:
            targets = context.envs.extras(np.arange(0)).get(TARGETS)
            if targets is None or not self.agent.feature_size:
                raise RlfbError("algo.target_coef needs algo.policy=vpt and an env that gives targets. Set it to 0.")
            self._probe.append(nn.Linear(self.agent.feature_size, targets.shape[1])).to(context.device)
        parameters = [*self.agent.parameters(), *self._probe.parameters()]
        self.optimizer = FlatAdam(parameters, settings.max_grad_norm, weight_decay=settings.weight_decay)

    def run(self, total_timesteps: int, on_boundary: Callable[[], None]) -> None:
        recorder, settings, demonstrator = self.recorder, self.settings, self._demonstrator
        while self.num_timesteps < total_timesteps:
            on_boundary()
            learning_rate = settings.learning_rate_at(1 - self.num_timesteps / total_timesteps)
            for _ in range(
                min(settings.n_steps, math.ceil((total_timesteps - self.num_timesteps) / recorder.num_envs))
            ):
                actions = demonstrator(recorder.obs, recorder.first) if demonstrator else self._playback.actions()
                recorder.advance(actions)
                self.num_timesteps += recorder.num_envs
            if demonstrator:
                self.feed.catch_up()
            else:
                self._logger.record("train/passes", self._playback.passes)
            for _ in range(settings.gradient_steps):
                self.optimizer.step(self.loss(*self._sample()), learning_rate)

    def _sample(self) -> tuple[Transitions, int]:
        history, size = self.feed.history, self.settings.batch_size
        length = min(self.settings.sequence_length, history.stop - history.start)
        times = self._rng.integers(history.start, history.stop - length + 1, (size, 1)) + np.arange(length)
        return history.at(times.ravel(), self._rng.integers(history.n_envs, size=size).repeat(length)), length

    def loss(self, sequences: Transitions, length: int) -> Tensor:
        """Negative log-likelihood of the actions, plus the error in predicting the env's targets from each frame."""
        agent, device = self.agent, self.agent.device
        first = as_tensors(sequences.first.reshape(-1, length), device)
        encoded = agent.encode(as_tensors(agent.view(sequences.obs), device), first, None)
        loss = -agent(encoded.inputs)[0].log_prob(agent.from_env(sequences.action)).mean()
        self._logger.record_mean("train/action_loss", loss.item())
        if self._probe:
            error = F.mse_loss(self._probe(encoded.features), torch.as_tensor(sequences.extra(TARGETS), device=device))
            self._logger.record_mean("train/target_loss", error.item())
            loss = loss + self.settings.target_coef * error
        return loss

    def pop_metrics(self) -> Metrics:
        return pop_logged(self._logger)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "rng": self._rng.bit_generator.state,
            "optimizer": self.optimizer.state_dict(),
            "probe": self._probe.state_dict(),
            "demonstrator": self._demonstrator and self._demonstrator.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        if (state["demonstrator"] is None) != (self._demonstrator is None):
            raise RlfbError("algo.demonstrations may have moved on resume, but cannot be added or taken away.")
        self.optimizer.load_state_dict(state["optimizer"])
        self._probe.load_state_dict(state["probe"])
        if self._demonstrator:
            self._demonstrator.load_state_dict(state["demonstrator"])
        self._rng.bit_generator.state = state["rng"]
        return super().load_state_dict(state)
