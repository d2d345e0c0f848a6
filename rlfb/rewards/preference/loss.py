"""Preference losses."""

import math
from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

Smoothing = Annotated[float, Field(ge=0, lt=0.5)]


class BradleyTerry:
    """Cross-entropy of P(first wins) = sigmoid(first return - second return); smoothing pulls targets to 0.5."""

    def __init__(self, smoothing: Smoothing = 0.0) -> None:
        self.smoothing = smoothing

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The mean loss. Both are [members, pairs]; a target is 1, 0, or 0.5 for a tie."""
        if self.smoothing:
            targets = self.smoothing + (1 - 2 * self.smoothing) * targets
        # Stay in logit space: a clipped probability gives the worst mistakes no gradient.
        return F.binary_cross_entropy_with_logits(logits, targets)


class Lapse(BradleyTerry):
    """For a teacher who answers a share e of the pairs at random: P(first wins) = e / 2 + (1 - e) sigmoid(logit).

    No label costs more than -log(e / 2), so the model can give up on one that all others contradict.
    """

    def __init__(self, rate: Annotated[float, Field(gt=0, lt=1)] = 0.1, smoothing: Smoothing = 0.0) -> None:
        super().__init__(smoothing)
        self.rate = rate

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        guessed = logits.new_tensor(math.log(self.rate / 2))
        first, second = (guessed.logaddexp(F.logsigmoid(x) + math.log1p(-self.rate)) for x in (logits, -logits))
        return super().__call__(first - second, targets)
