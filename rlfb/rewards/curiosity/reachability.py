"""The reachability network: how likely two observations are to be at most k steps apart. Also its file."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from gymnasium.spaces import Discrete, Space
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, preprocess_obs
from torch import Tensor, nn

from rlfb.data import spaces
from rlfb.data.files import load_tree, save_tree
from rlfb.data.transitions import obs_columns
from rlfb.errors import RlfbError
from rlfb.policies.linear import quicken_linear_layers
from rlfb.policies.sb3 import small_cnn
from rlfb.policies.view import View
from rlfb.rewards.curiosity.resnet import KERAS_NORM, resnet18

FILE_NAME, KIND, FORMAT_VERSION = "reachability.safetensors", "reachability network", 1
HIDDEN_SIZE = 128
Encoder = Literal["small", "resnet18"]
Comparator = Literal["distance", "dot", "mlp"]
Frames = Mapping[str, np.ndarray]
"""A batch of raw observations or camera pictures, as `obs_columns("obs", ...)` names them."""


class _Distance(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.tensor(2.0))

    def forward(self, new: Tensor, stored: Tensor) -> Tensor:
        return self.bias - (new - stored).square().sum(-1)


class _Dot(nn.Module):
    def forward(self, new: Tensor, stored: Tensor) -> Tensor:
        return (new * stored).sum(-1)


class _Concatenated(nn.Sequential):
    """The published comparator. Its softmax over two classes is the sigmoid of their difference."""

    def __init__(self, embedding_size: int, hidden_sizes: list[int]) -> None:
        sizes = [2 * embedding_size, *hidden_sizes]
        super().__init__()
        for n_in, n_out in pairwise([*sizes, 2]):
            self.extend([nn.BatchNorm1d(n_in, **KERAS_NORM), nn.ReLU(), nn.Linear(n_in, n_out)])

    def forward(self, new: Tensor, stored: Tensor) -> Tensor:  # type: ignore[override]
        both = torch.cat(torch.broadcast_tensors(new, stored), dim=-1)
        return super().forward(both.flatten(0, -2)).diff().view(both.shape[:-1])


def _encoder_of(leaf: Space, encoder: Encoder) -> tuple[nn.Module, int]:
    """For a space as a `View` gives it, where only images are uint8, with their channels first."""
    if leaf.dtype != np.uint8:
        size = get_flattened_obs_dim(leaf)
        return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(size), nn.Linear(size, HIDDEN_SIZE), nn.ReLU()), HIDDEN_SIZE
    shape = leaf.shape or ()
    if encoder == "resnet18":
        return resnet18(shape[0])
    plain, size = small_cnn(shape)
    # Without batch norm, dark frames take several times as long to learn from.
    layers = [[one, nn.BatchNorm2d(one.out_channels)] if isinstance(one, nn.Conv2d) else [one] for one in plain]
    return nn.Sequential(*(layer for group in layers for layer in group)), size


class Reachability(nn.Module):
    """`compare` gives logits for embeddings whose shapes broadcast."""

    def __init__(
        self,
        space: dict[str, Any],
        encoder: Encoder,
        embedding_size: int,
        comparator: Comparator,
        comparator_arch: list[int],
    ) -> None:
        super().__init__()
        self.spec: dict[str, Any] = {"space": space, "encoder": encoder, "embedding_size": embedding_size}
        self.spec |= {"comparator": comparator, "comparator_arch": comparator_arch}
        self.space, self.embedding_size = spaces.from_json(space), embedding_size
        self._view = View(self.space, Discrete(1), normalize=False)
        self._leaves = spaces.leaves(self._view.observation_space)
        parts = [_encoder_of(leaf, encoder) for leaf in self._leaves.values()]
        size = sum(size for _, size in parts)
        head = [nn.Linear(size, HIDDEN_SIZE), nn.ReLU()] if encoder == "small" else []
        self.encoders = nn.ModuleList(module for module, _ in parts)
        self.head = nn.Sequential(*head, nn.Linear(HIDDEN_SIZE if head else size, embedding_size))
        simple = {"distance": _Distance, "dot": _Dot}.get(comparator)
        self.compare = simple() if simple else _Concatenated(embedding_size, comparator_arch)
        if encoder == "resnet18":
            for module in self.modules():
                if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
                    nn.init.kaiming_normal_(module.weight)
                    nn.init.zeros_(module.bias)
        quicken_linear_layers(self)
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.head[-1].get_parameter("weight").device

    def embed(self, frames: Frames) -> Tensor:
        obs = frames["obs"] if "obs" in frames else {name.removeprefix("obs."): frames[name] for name in self._leaves}
        viewed, features = obs_columns("obs", self._view(obs)), []
        for (name, leaf), encoder in zip(self._leaves.items(), self.encoders, strict=True):
            values = torch.as_tensor(viewed[name], device=self.device)
            if values.dtype == torch.uint8:  # batch norm follows the first convolution, so their scale is immaterial
                features.append(encoder(values.float()))
            else:
                features.append(encoder(preprocess_obs(values, leaf)))
        return self.head(torch.cat(features, dim=1))

    def save(self, path: Path) -> None:
        save_tree(path, KIND, FORMAT_VERSION, {"spec": self.spec, "weights": self.state_dict()})


def load_reachability(path: str | Path) -> Reachability:
    """From its file or its run folder, on the CPU."""
    path = Path(path).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise RlfbError(f"The reachability network {path} does not exist.")
    tree = load_tree(path, KIND, FORMAT_VERSION)
    try:
        with torch.device("meta"):  # the sizes that the file claims take no memory, and nothing random is drawn
            network = Reachability(**tree["spec"])
        network.load_state_dict(tree["weights"], assign=True)
        if not all(tensor.isfinite().all() for tensor in tree["weights"].values()):
            raise ValueError("its weights have NaN or infinity in them")
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise RlfbError(f"The reachability network {path} is damaged: {error}") from error
    return network
