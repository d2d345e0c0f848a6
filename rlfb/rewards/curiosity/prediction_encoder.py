"""From raw observations to the features that ICM and RND predict."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.data.spaces import Obs, channels_first, image_shape, is_image, leaves
from rlfb.data.transitions import obs_columns
from rlfb.data.vectors import as_one_vector

LARGEST_SIDE, N_CONVOLUTIONS, N_FILTERS, VECTOR_FEATURES = 42, 4, 32, 64
CLIP = 5.0
LEAST_PIXEL_STD, LEAST_STD = 5.0, 1e-4


class Inputs:
    """Observations as tensors: each image, shrunk to at most 42 a side, and then all the rest as one vector.

    Pixels are divided by 255, or with `normalize`, every number is standardised by its running mean and deviation.
    """

    def __init__(self, space: spaces.Space, normalize: bool, device: str) -> None:
        columns = leaves(space)
        shapes = {name: image_shape(leaf) for name, leaf in columns.items() if is_image(leaf)}
        self._sides = {name: [min(side, LARGEST_SIDE) for side in shape[1:]] for name, shape in shapes.items()}
        self._vectors = {name: leaf for name, leaf in columns.items() if name not in shapes}
        self.shapes: list[tuple[int, ...]] = [(shapes[name][0], *sides) for name, sides in self._sides.items()]
        if self._vectors:
            self.shapes.append((sum(map(spaces.flatdim, self._vectors.values())),))
        self._normalize, self._device = normalize, device
        self._statistics = [RunningMeanStd(1e-8, shape) for shape in self.shapes]
        self._follow_statistics()

    def _raw(self, obs: Obs) -> list[Tensor]:
        columns, parts = obs_columns("obs", obs), []
        for name, sides in self._sides.items():
            images = torch.as_tensor(channels_first(columns[name]), device=self._device)
            images = images.to(torch.float32, memory_format=torch.channels_last)  # the faster layout on a CPU
            parts.append(images if list(images.shape[2:]) == sides else F.interpolate(images, sides, mode="bilinear"))
        if self._vectors:
            parts.append(torch.as_tensor(as_one_vector(columns, self._vectors), device=self._device))
        return parts

    def __call__(self, obs: Obs) -> list[Tensor]:
        parts = self._raw(obs)
        if not self._normalize:
            return [part.div_(255) if part.ndim > 2 else part for part in parts]
        return [x.sub_(mean).div_(std).clamp_(-CLIP, CLIP) for x, (mean, std) in zip(parts, self._moments, strict=True)]

    def learn(self, obs: Obs) -> None:
        if self._normalize:
            for statistics, part in zip(self._statistics, self._raw(obs), strict=True):
                statistics.update(part.cpu().numpy())
            self._follow_statistics()

    def _follow_statistics(self) -> None:
        self._moments = []
        for statistics in self._statistics:
            is_picture = statistics.mean.ndim > 1
            std = np.sqrt(statistics.var).clip(LEAST_PIXEL_STD if is_picture else LEAST_STD)
            both = torch.tensor(np.stack([statistics.mean, std]), dtype=torch.float32, device=self._device)
            self._moments.append(both.contiguous(memory_format=torch.channels_last) if is_picture else both)

    def state_dict(self) -> dict[str, Any]:
        return {"statistics": [vars(statistics) for statistics in self._statistics]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for statistics, stored in zip(self._statistics, state["statistics"], strict=True):
            statistics.mean, statistics.var, statistics.count = (stored[key] for key in ("mean", "var", "count"))
        self._follow_statistics()


class Encoder(nn.Module):
    """Four convolutions of stride 2 for each image (Pathak et al., 2017), and two dense layers for the vector."""

    def __init__(self, shapes: list[tuple[int, ...]], activation: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.parts, self.size = nn.ModuleList(), 0
        for n_in, *sides in shapes:
            layers: list[nn.Module]
            if sides:
                widths = [n_in] + [N_FILTERS] * (N_CONVOLUTIONS - 1)
                layers = [nn.Conv2d(width, N_FILTERS, 3, stride=2, padding=1) for width in widths]
                self.size += N_FILTERS * int(np.ceil(np.divide(sides, 2**N_CONVOLUTIONS)).prod())
            else:
                layers = [nn.Linear(width, VECTOR_FEATURES) for width in (n_in, VECTOR_FEATURES)]
                self.size += VECTOR_FEATURES
            self.parts.append(nn.Sequential(*(m for layer in layers for m in (layer, activation())), nn.Flatten()))

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return torch.cat([part(x) for part, x in zip(self.parts, inputs, strict=True)], 1)


def initialized(net: nn.Module, draw: Callable[[Tensor], Any]) -> nn.Module:
    """With the weights of every layer drawn anew, and biases of zero."""
    with torch.no_grad():
        for name, parameter in net.named_parameters():
            (draw if name.endswith("weight") else nn.init.zeros_)(parameter)
    return net
