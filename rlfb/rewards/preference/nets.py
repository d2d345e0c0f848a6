"""Reward networks. All members of an ensemble run as one batched computation."""

import itertools
import math
from collections.abc import Mapping
from typing import Annotated, NamedTuple, cast

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.data.spaces import channels_first, image_shape, is_image, leaves
from rlfb.data.transitions import EXTRA
from rlfb.data.vectors import as_one_vector
from rlfb.policies.sb3 import small_cnn
from rlfb.protocols import FEATURES, FROZEN_FEATURES, IMAGES


class NetContext(NamedTuple):
    observation_space: spaces.Space
    action_space: spaces.Space
    inputs: list[str]
    n_members: int
    hidden_sizes: list[int]
    feature_size: int

    def columns(self) -> dict[str, spaces.Space]:
        """The space of each transition column that `inputs` asks for."""
        by_input = {"obs": self.observation_space, "action": self.action_space, "next_obs": self.observation_space}
        return {name: leaf for prefix in self.inputs for name, leaf in leaves(by_input[prefix], prefix).items()}


class RewardNet(nn.Module):
    """`prepare` turns raw columns into tensors once; `forward` maps N rows of them to rewards [members, N]."""

    columns: Mapping[str, spaces.Space]

    def prepare(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: columns[name] for name in self.columns}

    def calibrate(self, inputs: dict[str, Tensor]) -> None:
        """Take any input statistics from the labelled steps, before a round of training."""

    def reliance(self) -> Tensor | float:
        """The lengths of each input number's weights, summed. As a penalty, it drops inputs that are not needed."""
        return 0.0


class EnsembleMLP(nn.Module):
    """[members, N, n_in] to [members, N]."""

    def __init__(self, n_members: int, sizes: list[int]) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for n_in, n_out in itertools.pairwise([*sizes, 1]):
            self.weights.append(torch.empty(n_members, n_in, n_out).uniform_(-1, 1) / math.sqrt(n_in))
            self.biases.append(torch.empty(n_members, 1, n_out).uniform_(-1, 1) / math.sqrt(n_in))

    def forward(self, x: Tensor) -> Tensor:
        for i, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, x.relu_() if i else x, weight)
        return x.squeeze(-1)


class CentredImage(nn.Module):
    """Takes away the mean picture, so that the convolutions start from what varies rather than from the backdrop."""

    SAMPLE = 1024
    mean: Tensor
    std: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.full((), 255.0))

    def calibrate(self, images: Tensor) -> None:
        sample = images[:: math.ceil(len(images) / self.SAMPLE)].float()
        self.mean.copy_(sample.mean(0))
        self.std.copy_((sample - self.mean).std(correction=0).clamp(min=5))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class StandardNet(RewardNet):
    """Numbers are standardised and joined with the output of a small CNN per image, under an MLP."""

    mean: Tensor
    std: Tensor

    def __init__(self, context: NetContext) -> None:
        super().__init__()
        self.n_members, self.columns = context.n_members, self._choose_columns(context)
        self._images = [name for name, space in self.columns.items() if is_image(space)]
        self._vectors = {name: space for name, space in self.columns.items() if name not in self._images}
        cnns = [small_cnn(image_shape(self.columns[name]), self.n_members) for name in self._images]
        self.centres = nn.ModuleList(CentredImage(image_shape(self.columns[name])) for name in self._images)
        self.cnns = nn.ModuleList(cnn for cnn, _ in cnns)
        self._is_number = torch.tensor(
            [isinstance(space, spaces.Box) for space in self._vectors.values() for _ in range(spaces.flatdim(space))],
            dtype=torch.bool,
        )
        self.register_buffer("mean", torch.zeros(len(self._is_number)))
        self.register_buffer("std", torch.ones(len(self._is_number)))
        self._n_numbers = len(self._expanded(self.mean))
        self.mlp = EnsembleMLP(self.n_members, [self._n_numbers + sum(size for _, size in cnns), *context.hidden_sizes])

    @staticmethod
    def _choose_columns(context: NetContext) -> dict[str, spaces.Space]:
        return context.columns()

    @staticmethod
    def _expanded(numbers: Tensor) -> Tensor:
        return numbers

    def prepare(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        inputs = {name: channels_first(columns[name]) for name in self._images}
        if self._vectors:
            inputs["vector"] = as_one_vector(columns, self._vectors)
        return inputs

    def calibrate(self, inputs: dict[str, Tensor]) -> None:
        for name, centre in zip(self._images, self.centres, strict=True):
            cast(CentredImage, centre).calibrate(inputs[name])
        if self._vectors:
            std, mean = torch.std_mean(inputs["vector"], dim=0, correction=0)
            is_number = self._is_number.to(std.device)
            self.mean.copy_(mean * is_number)
            self.std.copy_(torch.where(is_number & (std > 1e-6), std, 1.0))

    def reliance(self) -> Tensor:
        first = self.mlp.weights[0]
        return first[:, first.shape[1] - self._n_numbers :].norm(dim=2).sum() / self.n_members

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        parts = [
            cnn(centre(inputs[name])).unflatten(1, (self.n_members, -1)).transpose(0, 1)
            for name, centre, cnn in zip(self._images, self.centres, self.cnns, strict=True)
        ]
        if self._vectors:
            numbers = F.hardtanh((inputs["vector"] - self.mean) / self.std, -10, 10)
            parts.append(self._expanded(numbers).expand(self.n_members, -1, -1))
        return self.mlp(parts[0] if len(parts) == 1 else torch.cat(parts, dim=2))


class QuadraticNet(StandardNet):
    """Also reads each number's square, since costs of distance, speed and effort then take few labels to find."""

    @staticmethod
    def _expanded(numbers: Tensor) -> Tensor:
        # Bounded, or the agent could earn without limit by leaving the labelled range.
        return torch.cat([numbers, (numbers.square().clamp(max=9) - 1) / 2], dim=-1)


class FeatureNet(StandardNet):
    """Reads what the policy's frozen image encoder made of `obs`, in place of the picture itself."""

    needs = (FROZEN_FEATURES, IMAGES)

    @staticmethod
    def _choose_columns(context: NetContext) -> dict[str, spaces.Space]:
        others = context._replace(inputs=[name for name in context.inputs if name != "obs"]).columns()
        return {EXTRA + FEATURES: spaces.Box(-np.inf, np.inf, (context.feature_size,)), **others}


class DropoutNet(RewardNet):
    """The navigation study's network: an MLP with leaky ReLUs and dropout, on inputs that are not scaled."""

    def __init__(
        self, context: NetContext, dropout: tuple[Annotated[float, Field(ge=0, lt=1)], ...] = (0.2, 0.5)
    ) -> None:
        """`dropout` follows each hidden layer; its last value serves for the remaining ones."""
        super().__init__()
        self.columns, self.members = context.columns(), nn.ModuleList()
        sizes = [sum(map(spaces.flatdim, self.columns.values())), *context.hidden_sizes]
        rates = [*dropout, *(dropout[-1:] or (0.0,)) * len(sizes)]
        for _ in range(context.n_members):
            layers: list[nn.Module] = []
            for (n_in, n_out), rate in zip(itertools.pairwise(sizes), rates, strict=False):
                layers += [nn.Linear(n_in, n_out), nn.LeakyReLU(), nn.Dropout(rate)]
            self.members.append(nn.Sequential(*layers, nn.Linear(sizes[-1], 1)))

    def prepare(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {"vector": as_one_vector(columns, self.columns)}

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return torch.stack([member(inputs["vector"]).squeeze(-1) for member in self.members])


class LeakyNet(DropoutNet):
    """B-Pref's network: the same without dropout."""

    def __init__(self, context: NetContext) -> None:
        super().__init__(context, dropout=())
