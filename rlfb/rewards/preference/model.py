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
from rlfb.data.files import load_tree, save_tree
from rlfb.data.transitions import EXTRA, obs_columns
from rlfb.errors import RlfbError
from rlfb.policies.vpt.layers import ImageEncoder
from rlfb.protocols import FEATURES
from rlfb.rewards.preference.nets import NetContext, RewardNet

FORMAT_VERSION = 1
FILE_NAME = "reward_model.safetensors"
NUMBERS_PER_PASS = 2**21


class RewardModel(nn.Module):
    """`spec` is JSON: spaces, net, net_kwargs, inputs, ensemble_size, hidden_sizes, squash, and encoder or null."""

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

    def score(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """The reward that the agent gets: the members' mean, shifted and scaled."""
        return ((self.predict(self.tensors(columns)).mean(0) - self.offset) / self.scale).cpu().numpy()

    def save(self, path: Path, encoder: nn.Module | None) -> None:
        """A model that reads features is saved with the encoder that makes them."""
        tree = {"spec": self.spec, "weights": self.state_dict(), "encoder": encoder and encoder.state_dict()}
        save_tree(path, "reward model", FORMAT_VERSION, tree)


def _passes(inputs: dict[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    per_row = sum(math.prod(tensor.shape[1:]) for tensor in inputs.values())
    size = min(max(NUMBERS_PER_PASS // per_row, 1), 4096)
    for parts in zip(*(tensor.split(size) for tensor in inputs.values()), strict=True):
        yield dict(zip(inputs, parts, strict=True))


class StoredReward:
    """A saved reward model, on the CPU."""

    def __init__(self, tree: dict[str, Any]) -> None:
        self.model = RewardModel(tree["spec"])
        self.model.load_state_dict(tree["weights"])
        self.observation_space, self.action_space = self.model.observation_space, self.model.action_space
        self._encoder = ImageEncoder(**tree["spec"]["encoder"]) if tree["encoder"] else None
        if self._encoder:
            self._encoder.load_state_dict(tree["encoder"])

    @torch.no_grad()
    def __call__(self, obs: Any, action: Any = None, next_obs: Any = None) -> np.ndarray:
        """Rewards for a batch of raw observations and actions. Inputs that the model does not read may be left out."""
        columns: dict[str, np.ndarray] = {}
        sizes = set()
        for name, values in {"obs": obs, "action": action, "next_obs": next_obs}.items():
            if name in self.model.spec["inputs"]:
                if values is None:
                    raise RlfbError(f"This reward model reads {name}, which was not given.")
                batch, size = spaces.as_batch(
                    values, self.action_space if name == "action" else self.observation_space, name
                )
                columns |= obs_columns(name, batch)
                sizes.add(size)
        if len(sizes) > 1:
            raise RlfbError("The reward model's inputs have different batch sizes.")
        if self._encoder:
            columns[EXTRA + FEATURES] = self._encoder(torch.from_numpy(columns["obs.pov"])).numpy()
        rewards = self.model.score(columns)
        return rewards[0] if sizes == {None} else rewards


def load_reward_model(path: str | Path) -> StoredReward:
    """Load a reward model from its file or its run folder. Call it as `model(obs, action)` on NumPy batches."""
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    tree = load_tree(path, "reward model", FORMAT_VERSION)
    registry.load_plugins()
    try:
        with torch.random.fork_rng(devices=[]):
            return StoredReward(tree)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise RlfbError(f"The reward model {path} is damaged: {error}") from error
