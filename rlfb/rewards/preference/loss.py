"""The preference loss."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F


class BradleyTerry:
    """Cross-entropy of P(first wins) = sigmoid(first return - second return); smoothing pulls targets to 0.5."""

    def __init__(self, smoothing: Annotated[float, Field(ge=0, lt=0.5)] = 0.0) -> None:
        self.smoothing = smoothing

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The mean loss. Both are [members, pairs]; a target is 1, 0, or 0.5 for a tie."""
        if self.smoothing:
            targets = self.smoothing + (1 - 2 * self.smoothing) * targets
        # Stay in logit space: a clipped probability gives the worst mistakes no gradient.
        return F.binary_cross_entropy_with_logits(logits, targets)
