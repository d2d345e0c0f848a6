"""imitation's reward networks as `reward.net`. Each member sees a whole minibatch in one pass."""

from importlib import import_module
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import Tensor, nn

from rlfb.data.spaces import leaves
from rlfb.errors import RlfbError
from rlfb.policies.linear import quicken_linear_layers
from rlfb.protocols import IMAGES
from rlfb.rewards.preference.nets import NetContext, RewardNet

_INPUTS = {"obs": "state", "action": "action", "next_obs": "next_state"}


class _ImitationNet(RewardNet):
    def __init__(self, context: NetContext, class_name: str, **options: Any) -> None:
        super().__init__()
        try:
            net_class = getattr(import_module("imitation.rewards.reward_nets"), class_name)
        except ImportError as error:
            raise RlfbError(
                f"{class_name} comes from imitation. Run: pip install --no-deps imitation==1.0.1"
            ) from error
        (self._obs, space), *others = leaves(context.observation_space).items()
        if others:
            raise RlfbError(f"imitation's {class_name} cannot read a Dict of several entries. Use reward.net=standard.")
        self.columns = context.columns()
        options |= {f"use_{theirs}": ours in context.inputs for ours, theirs in _INPUTS.items()}
        try:
            self.members = nn.ModuleList(
                net_class(space, context.action_space, **options) for _ in range(context.n_members)
            )
        except ValueError as error:
            raise RlfbError(
                f"imitation's {class_name} does not fit this env with these reward.inputs: {error}"
            ) from error
        quicken_linear_layers(self.members)
        self._spaces: list[spaces.Space] = [space, context.action_space, space]

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        some = next(iter(inputs.values()))
        unused = some.new_zeros(len(some), dtype=torch.float32)
        arguments = [
            preprocess_obs(inputs[name], space) if name in inputs else unused
            for name, space in zip((self._obs, "action", f"next_{self._obs}"), self._spaces, strict=True)
        ]
        return torch.stack([member(*arguments, unused) for member in self.members])


class BasicNet(_ImitationNet):
    def __init__(self, context: NetContext) -> None:
        super().__init__(context, "BasicRewardNet", hid_sizes=context.hidden_sizes)


class CnnNet(_ImitationNet):
    needs = (IMAGES,)

    def __init__(self, context: NetContext) -> None:
        super().__init__(context, "CnnRewardNet", hid_channels=context.hidden_sizes)
