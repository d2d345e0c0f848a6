"""Random crops of labelled pairs, which are taken to have the same label (SURF's and QPA's augmentation)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Crops(NamedTuple):
    shortest: float = 1.0
    """Lengths are shares of the clips'."""
    longest: float = 1.0
    number: int = 1

    def _lengths(self, n_steps: int) -> tuple[int, int]:
        return max(round(self.shortest * n_steps), 1), max(round(self.longest * n_steps), 1)

    def random(self, weights: Tensor, rng: np.random.Generator) -> Tensor:
        """From weights [pairs, 2, steps] to [crops, pairs, 2, steps]. A pair's clips share a length, not a start."""
        if self.shortest == 1:
            return weights[None]
        n_pairs, _, n_steps = weights.shape
        lengths = rng.integers(*self._lengths(n_steps), (self.number, n_pairs, 1, 1), endpoint=True)
        return _cut(weights, rng.integers(0, n_steps - lengths, (self.number, n_pairs, 2, 1), endpoint=True), lengths)

    def middle(self, weights: Tensor) -> Tensor:
        """The one crop of the mean length in the middle."""
        length = sum(self._lengths(weights.shape[2])) // 2
        return _cut(weights, (weights.shape[2] - length) // 2, length)


def _cut(weights: Tensor, starts: np.ndarray | int, lengths: np.ndarray | int) -> Tensor:
    """A pair with an early ending stays whole, since that ending may be what the label is about."""
    offsets = np.arange(weights.shape[2]) - starts
    is_kept = torch.as_tensor((offsets >= 0) & (offsets < lengths), device=weights.device)
    return weights * (is_kept | (weights != 1).any(dim=(1, 2), keepdim=True))
