"""The policies of OpenAI Baselines' PPO, as Savinov et al. (2019) use them. `lstm` has its form as an option."""

from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from pydantic import PositiveInt
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import Tensor, nn

from rlfb.data.spaces import image_shape, is_image
from rlfb.policies.recurrent import RecurrentActor, initialize_as_baselines
from rlfb.policies.sb3 import NATURE_CNN_MIN_SIDE
from rlfb.policies.standard import StandardActor
from rlfb.policies.view import View


class CNNActor(StandardActor):
    """Linear heads on the Nature CNN."""

    def __init__(self, context: View, log_std_init: float, normalize_value: bool = False) -> None:
        super().__init__(context, [], "relu", log_std_init, normalize_value)

    @staticmethod
    def misses_in(space: spaces.Space) -> str | None:
        fits = is_image(space) and min(image_shape(space)[1:]) >= NATURE_CNN_MIN_SIDE
        return None if fits else f"one image of at least {NATURE_CNN_MIN_SIDE} pixels a side"


class MLPActor(StandardActor):
    """Separate networks for action and value, on the flattened observation. Even pixels are not scaled."""

    def __init__(self, context: View, log_std_init: float, normalize_value: bool = False) -> None:
        flat = {"features_extractor_class": FlattenExtractor, "normalize_images": False}
        super().__init__(context, [64, 64], "tanh", log_std_init, normalize_value, **flat)

    @staticmethod
    def misses_in(space: spaces.Space) -> str | None:
        return "one array" if isinstance(space, spaces.Dict) else None


class LayerNormLSTM(nn.Module):
    """An LSTM that normalises both projections, and the cell where it becomes the output (Ba et al., 2016)."""

    def __init__(self, n_in: int, size: int) -> None:
        super().__init__()
        self.from_input, self.from_hidden = (nn.Linear(n, 4 * size, bias=False) for n in (n_in, size))
        self.bias = nn.Parameter(torch.empty(4 * size))
        initialize_as_baselines(self)
        self.input_norm, self.hidden_norm, self.cell_norm = (nn.LayerNorm(n) for n in (4 * size, 4 * size, size))

    def forward(self, x: Tensor, first: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `run_lstm`, with one layer. The gates are in torch's order."""
        projected = (self.input_norm(self.from_input(x)) + self.bias).unflatten(0, first.shape)
        hidden, cell, outputs = hidden[:, 0], cell[:, 0], []
        for now, carries_on in zip(projected.unbind(1), (~first[..., None]).unbind(1), strict=True):
            gates = now + self.hidden_norm(self.from_hidden(hidden * carries_on))
            write, keep, candidate, show = gates.chunk(4, 1)
            cell = keep.sigmoid() * cell * carries_on + write.sigmoid() * candidate.tanh()
            hidden = show.sigmoid() * self.cell_norm(cell).tanh()
            outputs.append(hidden)
        return torch.stack(outputs, 1).flatten(0, 1), hidden[:, None], cell[:, None]


class LayerNormActor(RecurrentActor):
    """Linear heads on one `LayerNormLSTM`."""

    def __init__(
        self, context: View, log_std_init: float, normalize_value: bool = False, lstm_hidden_size: PositiveInt = 256
    ) -> None:
        super().__init__(context, [], "tanh", log_std_init, normalize_value, lstm_hidden_size, lstm_form="baselines")
        self.network.lstm_actor = LayerNormLSTM(self.network.features_dim, lstm_hidden_size)
        self._lstms = [self.network.lstm_actor]

    def _run(self, lstm: Any, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return lstm(*inputs)

    def export(self, folder: Path) -> None:
        """sb3-contrib has no such network."""
