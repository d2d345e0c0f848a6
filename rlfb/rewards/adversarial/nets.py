"""DI-engine's two discriminators."""

from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlfb.data.spaces import channels_first, image_shape, is_image
from rlfb.data.vectors import as_one_vector
from rlfb.errors import ConfigError
from rlfb.rewards.preference.nets import NetContext, RewardNet

CONVOLUTIONS = ((7, 3), (5, 2), (3, 1), (3, 1))
"""Size and stride."""
SMALLEST_SIDE = 43


class DIEngineNet(RewardNet):
    """Without a picture: tanh layers on the raw numbers, where a discrete value is its index.

    With one: four convolutions and 64 units, to which the other inputs are joined, one-hot, for the last layer only.
    """

    def __init__(self, context: NetContext) -> None:
        super().__init__()
        self.columns = context.columns()
        images = [name for name, space in self.columns.items() if is_image(space)]
        self._image = images[0] if images else None
        self._others = {name: space for name, space in self.columns.items() if name not in images}
        shape = image_shape(self.columns[images[0]]) if images else (1, SMALLEST_SIDE, SMALLEST_SIDE)
        if len(images) > 1 or min(shape[1:]) < SMALLEST_SIDE or context.n_members > 1:
            raise ConfigError(
                f"net=di_engine is one network, for at most one picture of {SMALLEST_SIDE} pixels a side or more. "
                "Use net=standard."
            )
        self.body = nn.Sequential()
        if images:
            n_in, height, width = shape
            for size, stride in CONVOLUTIONS:
                self.body.extend([nn.Conv2d(n_in, 16, size, stride), nn.LeakyReLU()])
                n_in, height, width = 16, (height - size) // stride + 1, (width - size) // stride + 1
            self.body.extend([nn.Flatten(), nn.Linear(16 * height * width, 64), nn.LeakyReLU()])
            n_in = 64 + sum(map(spaces.flatdim, self._others.values()))
        else:
            n_in = sum(int(np.prod(space.shape or ())) for space in self._others.values())
            for n_out in context.hidden_sizes:
                self.body.extend([nn.Linear(n_in, n_out), nn.Tanh()])
                n_in = n_out
        self.head = nn.Linear(n_in, 1)

    def prepare(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self._image is None:
            numbers = [columns[name].reshape(len(columns[name]), -1) for name in self._others]
            return {"input": np.concatenate(numbers, 1, dtype=np.float32)}
        late = {"late": as_one_vector(columns, self._others)} if self._others else {}
        return {"input": channels_first(columns[self._image])} | late

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        hidden = self.body(inputs["input"] if self._image is None else inputs["input"] / 255)
        hidden = torch.cat([hidden, inputs["late"]], 1) if "late" in inputs else hidden
        return -self.head(hidden).T  # its own output is high for the learner
