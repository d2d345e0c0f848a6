"""Stable-Baselines3's networks for SAC, TD3 and DQN."""

from typing import Any, ClassVar

import numpy as np
import stable_baselines3
from torch import nn

from rlfb.data.spaces import Obs
from rlfb.policies.actor import State
from rlfb.policies.sb3 import Activation, SB3Actor
from rlfb.policies.view import View


class OffPolicyActor(SB3Actor):
    # SB3 allocates the replay buffer of a model that it builds or loads; with images, its default would not fit.
    export_options: ClassVar[dict[str, Any]] = {"buffer_size": 10_000}
    acting_name = "actor"

    def __init__(self, context: View, net_arch: list[int], activation: Activation) -> None:
        super().__init__(context, net_arch, activation, optimizer_kwargs={"fused": True})
        # SB3 walks all layers to set their mode at every step, which takes longer than acting. These have no modes.
        self.network.set_training_mode = lambda mode: None

    @property
    def acting(self) -> nn.Module:
        """The network that chooses actions."""
        return self.network.get_submodule(self.acting_name)

    def match_target(self) -> None:
        if target := getattr(self.network, f"{self.acting_name}_target", None):
            target.load_state_dict(self.acting.state_dict())

    def act(self, obs: Obs, first: np.ndarray, state: State, deterministic: bool) -> tuple[np.ndarray, State]:
        return self.view.to_env(self.network.predict(self.view(obs), deterministic=deterministic)[0]), None


class SACActor(OffPolicyActor):
    stock = stable_baselines3.SAC


class TD3Actor(OffPolicyActor):
    stock = stable_baselines3.TD3


class DQNActor(OffPolicyActor):
    stock = stable_baselines3.DQN
    acting_name = "q_net"
