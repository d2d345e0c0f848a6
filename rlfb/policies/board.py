"""The tile task's published policy."""

from typing import ClassVar

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.policies.recurrent import RecurrentActor

_N_TILES = _N_FILTERS = _CODE_SIZE = 16


class BoardEncoder(BaseFeaturesExtractor):
    """The board through a 3x3 convolution and a dense layer, then the rest of the observation as it is."""

    patches: Tensor

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__(observation_space, _CODE_SIZE + _N_TILES + 1)
        self.conv, self.dense = nn.Conv2d(1, _N_FILTERS, 3), nn.Linear(4 * _N_FILTERS, _CODE_SIZE)
        patches = torch.arange(_N_TILES).view(4, 4).unfold(0, 3, 1).unfold(1, 3, 1).reshape(4, 9)
        self.register_buffer("patches", patches, persistent=False)

    def forward(self, obs: Tensor) -> Tensor:
        # On so small an image, a product with its four patches takes half the time of torch's convolution.
        maps = F.linear(obs[:, self.patches], self.conv.weight.flatten(1), self.conv.bias).relu()
        return torch.cat([self.dense(maps.transpose(1, 2).flatten(1)).relu(), obs[:, _N_TILES:]], 1)


class BoardActor(RecurrentActor):
    observation_shape = (2 * _N_TILES + 1,)
    feature_size = _CODE_SIZE
    extractor_options: ClassVar = {"features_extractor_class": BoardEncoder}
