"""Which of the candidate pairs are worth a label."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field

Oversampling = Annotated[int, Field(ge=1, le=1000)]


@dataclass(frozen=True)
class Candidates:
    """What a selector may ask about the pairs that it chooses from. Calling it gives their `logits`."""

    logits: Callable[[], np.ndarray]
    """Each member's log-odds for each: [members, pairs]."""
    states: Callable[[], tuple[np.ndarray, np.ndarray]]
    """All that the model reads of each pair, as one row: the candidates', and those of the labelled pairs."""

    def __call__(self) -> np.ndarray:
        return self.logits()


def disagreement(logits: np.ndarray) -> np.ndarray:
    """The deviation of P(first wins) over the members."""
    return np.tanh(logits / 2).std(axis=0) / 2  # tanh(x / 2) = 2 sigmoid(x) - 1


def entropy(logits: np.ndarray) -> np.ndarray:
    """The members' mean entropy of P(first wins)."""
    size = np.abs(logits)
    return (np.log1p(np.exp(-size)) + size * np.exp(-np.logaddexp(0, size))).mean(axis=0)


def k_centres(points: np.ndarray, taken: np.ndarray, n_centres: int) -> np.ndarray:
    """Indices of points [N, D], each the farthest from those before it and from all that are `taken` [M, D]."""
    rows, centres = torch.tensor(points), list[int]()
    nearest = torch.cdist(rows, torch.tensor(taken)).amin(1) if len(taken) else torch.full((len(rows),), torch.inf)
    for _ in range(n_centres):
        centres.append(int(nearest.argmax()))
        nearest = nearest.minimum((rows - rows[centres[-1]]).norm(dim=1))
        nearest[centres[-1]] = -1
    return np.array(centres)


def _highest(scores: np.ndarray, n: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:n]


class Uniform:
    oversampling = 1
    """Candidates drawn per query."""

    def __call__(self, n_queries: int, candidates: Candidates) -> np.ndarray:
        """Indices of the candidates to ask about."""
        return np.arange(n_queries)


class _Active(ABC):
    search_space: ClassVar = {"oversampling": "tag(log, interval(2, 30))"}

    def __init__(self, oversampling: Oversampling = 10) -> None:
        self.oversampling = oversampling

    @abstractmethod
    def __call__(self, n_queries: int, candidates: Candidates) -> np.ndarray: ...


class Disagreement(_Active):
    """The pairs whose predicted outcome varies most between the members of the ensemble."""

    def __call__(self, n_queries: int, candidates: Candidates) -> np.ndarray:
        return _highest(disagreement(candidates()), n_queries)


class Entropy(_Active):
    """The pairs whose predicted outcome is nearest to even."""

    def __call__(self, n_queries: int, candidates: Candidates) -> np.ndarray:
        return _highest(entropy(candidates()), n_queries)


class Coverage(_Active):
    """The pairs least like each other and the labelled ones; with `among`, only from the less certain half."""

    def __init__(
        self, oversampling: Oversampling = 10, among: Literal["disagreement", "entropy"] | None = None
    ) -> None:
        self.oversampling, self.among = oversampling, among

    def __call__(self, n_queries: int, candidates: Candidates) -> np.ndarray:
        states, labelled = candidates.states()
        kept = np.arange(len(states))
        if self.among:
            uncertainty = disagreement if self.among == "disagreement" else entropy
            kept = _highest(uncertainty(candidates()), max(len(states) // 2, n_queries))
        return kept[k_centres(states[kept], labelled, n_queries)]
