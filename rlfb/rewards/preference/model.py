"""A reward model: an ensemble, its output scaling, and the file that it loads from alone."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlfb import registry
from rlfb.data import spaces
from rlfb.data.files import save_tree
from rlfb.rewards.preference.nets import NetContext, RewardNet

FORMAT_VERSION = 1
FILE_NAME = "reward_model.safetensors"
NUMBERS_PER_PASS = 2**21


class RewardModel(nn.Module):
    """`spec` is JSON: spaces, net, net_kwargs, inputs, ensemble_size, hidden_sizes, squash, encoder and teacher."""

    offset: Tensor
    scale: Tensor

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__()
        self.spec = spec
        self.observation_space, self.action_space = (
            spaces.from_json(spec[k]) for k in ("observation_space", "action_space")
        )
        feature_size = spec["encoder"]["width"] if spec["encoder"] else 0
        context = NetContext(
            self.observation_space,
            self.action_space,
            spec["inputs"],
            spec["ensemble_size"],
            spec["hidden_sizes"],
            feature_size,
        )
        self.net: RewardNet = registry.get("net", spec["net"]).build(spec["net_kwargs"], context)
        self.register_buffer("offset", torch.zeros(()))
        self.register_buffer("scale", torch.ones(()))
        self.eval()

    def tensors(self, columns: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        return {
            name: torch.as_tensor(values, device=self.scale.device)
            for name, values in self.net.prepare(columns).items()
        }

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        """Each member's reward, before scaling: [members, N]."""
        rewards = self.net(inputs)
        return rewards.tanh() if self.spec["squash"] else rewards

    @torch.no_grad()
    def predict(self, inputs: dict[str, Tensor]) -> Tensor:
        """`forward` on any number of rows, in bounded memory."""
        return torch.cat([self(part) for part in _passes(inputs)], dim=1)

    def score(self, columns: Mapping[str, np.ndarray], bonus: float = 0.0) -> np.ndarray:
        """The reward that the agent gets: the members' mean plus `bonus` times their deviation, shifted and scaled."""
        members = self.predict(self.tensors(columns))
        rewards = members.mean(0) + bonus * members.std(0, correction=0) if bonus else members.mean(0)
        return ((rewards - self.offset) / self.scale).cpu().numpy()

    def start_again(self, seed: int) -> None:
        """Draw new first weights."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.load_state_dict(RewardModel(self.spec).state_dict())

    def save(self, path: Path, encoder: nn.Module | None) -> None:
        """A model that reads features is saved with the encoder that makes them."""
        tree = {"spec": self.spec, "weights": self.state_dict(), "encoder": encoder and encoder.state_dict()}
        save_tree(path, "reward model", FORMAT_VERSION, tree)


def _passes(inputs: dict[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    per_row = sum(math.prod(tensor.shape[1:]) for tensor in inputs.values())
    size = min(max(NUMBERS_PER_PASS // per_row, 1), 4096)
    for parts in zip(*(tensor.split(size) for tensor in inputs.values()), strict=True):
        yield dict(zip(inputs, parts, strict=True))
