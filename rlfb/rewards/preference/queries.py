"""Which of the candidate pairs are worth a label."""

from collections.abc import Callable
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field


class Uniform:
    oversampling = 1
    """Candidates drawn per query."""

    def __call__(self, n_queries: int, logits: Callable[[], np.ndarray]) -> np.ndarray:
        """Indices of the candidates to ask about. `logits()` is each member's log-odds for each: [members, pairs]."""
        return np.arange(n_queries)


class Disagreement:
    """The pairs whose predicted outcome varies most between the members of the ensemble."""

    search_space: ClassVar = {"oversampling": "tag(log, interval(2, 30))"}

    def __init__(self, oversampling: Annotated[int, Field(ge=1, le=1000)] = 10) -> None:
        self.oversampling = oversampling

    def __call__(self, n_queries: int, logits: Callable[[], np.ndarray]) -> np.ndarray:
        spread = np.tanh(logits() / 2).std(axis=0)  # tanh(x / 2) = 2 sigmoid(x) - 1
        return np.argsort(-spread, kind="stable")[:n_queries]
