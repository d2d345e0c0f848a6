"""Telling the user, while the run goes on, that its reward seems to be hacked."""

import logging
import math

import numpy as np

from rlfb.data.drift import COLUMNS, TRUE, Drift, find_drift, n_looks_by
from rlfb.protocols import Metrics

log = logging.getLogger(__name__)


class DriftWatch:
    """It reads the run's own list of logged rows, which checkpoints hold, so a resumed run does not warn again."""

    def __init__(self, rows: list[Metrics], total_timesteps: int) -> None:
        self._rows, self._total = rows, total_timesteps
        self._n_looks, self._has_warned = 0, self.drift() is not None

    def drift(self) -> Drift | None:
        points = {
            name: [(row["env_steps"], row[name]) for row in self._rows if math.isfinite(row.get(name, math.nan))]
            for name in COLUMNS
        }
        curves = {name: np.array(some, float).T for name, some in points.items() if some}
        return find_drift(curves, self._total, self._rows[-1]["env_steps"]) if curves else None

    def look(self) -> None:
        """After a row is logged."""
        n_looks = n_looks_by(self._rows[-1]["env_steps"], self._total)
        if not self._has_warned and n_looks > self._n_looks and (drift := self.drift()):
            self._has_warned = True
            log.warning(
                f"The reward may be hacked: {drift}. Watch what the policy does. More labels on its latest behaviour "
                "can mend the reward model."
                + " If the teacher is meant to want something other than the env's reward, this is to be expected."
                * (drift.metric == TRUE)
            )
        self._n_looks = n_looks
