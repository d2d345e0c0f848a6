"""What every policy network offers to algorithms, evaluation and checkpoints."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from rlfb import registry
from rlfb.data import spaces
from rlfb.data.spaces import Obs
from rlfb.policies.distributions import Distribution
from rlfb.policies.values import ValueNormalizer
from rlfb.policies.view import View, as_tensors

State = Any
"""A policy's memory: None, or a named tuple of tensors whose first axis is the env.

A policy must take a plain list of those tensors too, and treat zeros as None.
"""


def select(state: State, rows: np.ndarray) -> State:
    return None if state is None else type(state)(*(tensor[rows] for tensor in state))


def state_on(state: State, device: torch.device) -> State:
    return None if state is None else [tensor.to(device) for tensor in state]


class Actor(nn.Module, ABC):
    """A registered `policy`. Its context is the `View`, and its settings are JSON, so a checkpoint can rebuild it."""

    spec: dict[str, Any]

    def __init__(self, view: View) -> None:
        super().__init__()
        self.view = view

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def act(self, obs: Obs, first: np.ndarray, state: State, deterministic: bool) -> tuple[np.ndarray, State]:
        """Env actions for a batch of raw observations. Moves no statistics."""

    def export(self, folder: Path) -> None:
        """Write the policy in the format of the library it comes from, if there is one."""

    def snapshot(self) -> dict[str, Any]:
        return {
            "spec": self.spec,
            "observation_space": spaces.to_json(self.view.env_observation_space),
            "action_space": spaces.to_json(self.view.env_action_space),
            "normalize": self.view.normalize,
            "rounds_actions": self.view.rounds_actions,
            "view": self.view.state_dict(),
            "weights": self.state_dict(),
        }


def build_actor(spec: dict[str, Any], view: View) -> Actor:
    actor = registry.build("policy", spec, view)
    actor.spec = spec
    return actor


def restore_actor(snapshot: dict[str, Any]) -> Actor:
    observation_space, action_space = (spaces.from_json(snapshot[key]) for key in ("observation_space", "action_space"))
    view = View(observation_space, action_space, snapshot["normalize"])
    view.load_state_dict(snapshot["view"])
    view.rounds_actions = snapshot.get("rounds_actions", False)
    with torch.random.fork_rng(devices=[]):
        actor = build_actor(snapshot["spec"], view)
    actor.load_state_dict(snapshot["weights"])
    return actor


class Encoded(NamedTuple):
    inputs: Any
    """What the heads read. A rollout stores it, unless the trunk trains."""
    features: Tensor | None
    """What the trunk's encoder made of each observation alone, if `feature_size` is not 0."""
    state: State


class ActorCritic(Actor):
    """A stochastic policy with a value head, as PPO and behaviour cloning train it."""

    feature_size = 0
    observation_shape: tuple[int, ...] | None = None
    """The only one that it can read, if it is made for one task."""
    trains_trunk = False
    """Whether `encode` has weights that train, so that an update must `replay` it."""

    @staticmethod
    def misses_in(space: gymnasium.Space) -> str | None:
        """What it would need to read instead, if it cannot read such observations."""
        return None

    def encode(self, obs: Any, first: Tensor, state: State) -> Encoded:
        """Run the trunk over B sequences of T steps: `obs` is [B * T, ...] as viewed, and `first` is [B, T]."""
        return Encoded(obs, None, None)

    def to_keep(self, obs: Any, encoded: Encoded) -> Any:
        """What `replay` needs of a step that was encoded."""
        return obs

    def replay(self, kept: Any, first: Tensor, state: State) -> Encoded:
        """As `encode`, from what `to_keep` gave."""
        return self.encode(kept, first, state)

    @abstractmethod
    def forward(self, inputs: Any) -> tuple[Distribution, Tensor]:
        """The action distribution, and the value in the units of `value_targets`."""

    def value_normalizer(self) -> ValueNormalizer | None:
        return None

    def value_targets(self, returns: Tensor) -> Tensor:
        normalizer = self.value_normalizer()
        return returns if normalizer is None else normalizer.normalize(returns)

    def value_as_return(self, values: Tensor) -> Tensor:
        normalizer = self.value_normalizer()
        return values if normalizer is None else normalizer.denormalize(values)

    def to_env(self, actions: Tensor) -> np.ndarray:
        return self.view.to_env(actions.cpu().numpy())

    def from_env(self, actions: np.ndarray) -> Tensor:
        return torch.as_tensor(self.view.from_env(actions), device=self.device)

    def encode_step(self, viewed: Obs, first: np.ndarray, state: State) -> Encoded:
        device = self.device
        return self.encode(as_tensors(viewed, device), as_tensors(first[:, None], device), state)

    @torch.no_grad()
    def act(self, obs: Obs, first: np.ndarray, state: State, deterministic: bool) -> tuple[np.ndarray, State]:
        encoded = self.encode_step(self.view(obs), first, state)
        distribution, _ = self(encoded.inputs)
        return self.to_env(distribution.mode() if deterministic else distribution.sample()), encoded.state
