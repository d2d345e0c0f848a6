"""A batch of Gymnasium envs that each have an engine."""

import numpy as np

from rlfb.envs.gym import GymEnvs
from rlfb.envs.hosted.faults import total_faults


class EngineEnvs(GymEnvs):
    """Each env keeps its `Restarts` as the attribute `restarts`."""

    def lost(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self.envs[row].get_wrapper_attr("restarts").is_lost for row in rows])

    def faults(self) -> dict[str, int]:
        return total_faults(env.get_wrapper_attr("restarts") for env in self.envs)
