"""`reward=none`."""

import numpy as np

from rlfb.data.transitions import Transitions
from rlfb.protocols import Reward


class NoReward(Reward):
    def score(self, batch: Transitions) -> np.ndarray:
        return np.zeros(len(batch))
