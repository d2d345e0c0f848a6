"""`reward=grid_oracle`."""

from typing import Any

import numpy as np
from pydantic import PositiveFloat

from rlfb.data.cells import Visits
from rlfb.data.transitions import Transitions
from rlfb.protocols import POSITION, POSITIONS, REWARD_LEARNER, Reward, RunContext, Watcher

COLUMN = "grid_oracle"


def _enters_new_cell(visits: Visits, step: Transitions) -> np.ndarray:
    before, after = step.sensed(POSITION)
    visits.start(np.flatnonzero(step.first), before[step.first])
    return visits.enter(np.arange(len(step)), after)


class GridOracle(Reward):
    """Pays `scale` for entering a cell that the episode has not visited. The cell that it starts in is visited."""

    needs = (POSITIONS, REWARD_LEARNER)
    senses = (POSITION,)

    def __init__(self, context: RunContext, scale: PositiveFloat, cell_size: PositiveFloat | None) -> None:
        self._scale = scale
        self._visits = Visits(context.n_envs, cell_size or context.task.cell_size or 1)

    def observe(self, step: Transitions) -> dict[str, np.ndarray]:
        return {COLUMN: _enters_new_cell(self._visits, step)}

    def score(self, batch: Transitions) -> np.ndarray:
        return self._scale * batch.extra(COLUMN)

    def watcher(self) -> Watcher:
        visits = Visits(1, self._visits.cell_size)
        return lambda step: self._scale * _enters_new_cell(visits, step)

    def state_dict(self) -> dict[str, Any]:
        return {"cells": [np.array(sorted(cells)) for cells in self._visits.cells]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._visits.cells = [set(map(tuple, cells.tolist())) for cells in state["cells"]]
