"""An LSTM over sequences in which episodes start anywhere, in one call for each layer.

The usual ways are a loop over time, or a padded row for each episode. Here two extra inputs force the gates instead.
A *wipe* step before each episode shuts the input and forget gates, so that cell and output become exactly 0 and no
gradient passes. *Hold* steps, with the forget gate open, fill up the rows that have fewer episodes.
"""

import warnings

import torch
from torch import Tensor, nn

_FORCED = 1e4
_GATES = ((-_FORCED, -_FORCED), (-_FORCED, _FORCED), (0.0, 0.0), (0.0, 0.0))
"""The weights of (wipe, hold) in the input, forget, cell and output gates."""

# cuDNN wants the weights in a block of their own, and copies them there at each call.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk", module=__name__)


def run_lstm(lstm: nn.LSTM, x: Tensor, first: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """x is [B * T, D], first [B, T], and hidden and cell [B, layers, H]. Returns [B * T, H], and the last states."""
    carries_on, length = ~first[:, :1, None], first.shape[1]
    layers = zip(lstm.all_weights, (hidden * carries_on).unbind(1), (cell * carries_on).unbind(1), strict=True)
    hiddens, cells = [], []
    for weights, *state in layers:
        x, last_cell = torch.lstm_cell(x, state, *weights) if length == 1 else _layer(x, first, state, *weights)
        hiddens.append(x[length - 1 :: length])
        cells.append(last_cell)
    return x, torch.stack(hiddens, 1), torch.stack(cells, 1)


def most_wipes(first: Tensor) -> int:
    """The only thing that `run_lstm` reads from its tensors as a Python number."""
    return int(first[:, 1:].sum(1).max())


def _layer(x: Tensor, first: Tensor, state: list[Tensor], weight: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
    size, length = first.shape
    n_wipes = first.cumsum(1) - first[:, :1].long()  # `state` is already cleared where a row opens with an episode
    times = torch.arange(length, device=x.device) + n_wipes
    places = (times * size + torch.arange(size, device=x.device)[:, None]).ravel()
    is_hold = torch.arange(length + most_wipes(first), device=x.device)[:, None] > times[:, -1]
    forcing = torch.stack([~is_hold, is_hold], -1).flatten(0, 1).to(x.dtype).index_fill(0, places, 0)
    spread = torch.cat([x.new_zeros(len(forcing), x.shape[1]).index_copy(0, places, x), forcing], 1)
    weight = torch.cat([weight, weight.new_tensor(_GATES).repeat_interleave(len(weight) // 4, 0)], 1)
    output, _, cell = torch.lstm(
        spread.unflatten(0, (-1, size)),
        [part[None] for part in state],
        [weight, *others],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=False,
    )
    return output.flatten(0, 1).index_select(0, places), cell[0]
