"""Runs as a report sees them, and the groups of runs that it compares."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlfb.data.folder import Result, RunFolder


@dataclass(eq=False)
class Run:
    result: Result
    id: str
    config: dict[str, Any]
    """Under dotted keys."""
    typed: list[str]
    """The keys that were on its command line."""
    curves: dict[str, np.ndarray]
    """By metric: env steps and values, [2, points]."""
    role: str = ""
    """In a search, which candidate it confirms."""

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.result.path)

    def score(self, metric: str) -> float:
        """In the final evaluation; NaN if it has none."""
        value = (self.result.final or {}).get(metric)
        return np.nan if value is None else value


@dataclass(eq=False)
class Group:
    label: str
    runs: list[Run]
    """Those that completed. Only they count in statistics."""
    unfinished: list[Run] = field(default_factory=list)
    colour: str = "black"

    @property
    def all_runs(self) -> list[Run]:
        return [*self.runs, *self.unfinished]

    def scores(self, metric: str) -> np.ndarray:
        scores = np.array([run.score(metric) for run in self.runs], float)
        return scores[np.isfinite(scores)]

    def typical(self) -> Run:
        """The run whose headline metric is the median, so that no example is a lucky one."""
        ranked = sorted(self.runs, key=lambda run: (np.nan_to_num(run.score(run.result.headline)), run.result.seed))
        return ranked[(len(ranked) - 1) // 2]
