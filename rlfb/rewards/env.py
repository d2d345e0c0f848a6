"""`reward=env`."""

from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat
from stable_baselines3.common.running_mean_std import RunningMeanStd

from rlfb.data.history import History
from rlfb.data.transitions import Transitions
from rlfb.protocols import TRUE_REWARD, Metrics, Reward, RunContext

RESCALE_AT = 0.05
"""The scale follows its estimate only once that has moved by this share, since each move relabels replay buffers."""


class EnvReward(Reward):
    """With `normalize`, rewards are divided by the running deviation of their discounted sum, as in VecNormalize."""

    needs = (TRUE_REWARD,)
    search_space: ClassVar = {"normalize": "choice(false, true)"}

    def __init__(self, context: RunContext, normalize: bool, clip: PositiveFloat | None) -> None:
        self._clip = clip
        self._normalize, self._gamma, self._scale = normalize, context.agent.gamma, 1.0
        self._returns, self._statistics = np.zeros(context.n_envs), RunningMeanStd()

    def observe(self, step: Transitions) -> None:
        if self._normalize:
            self._returns = self._returns * self._gamma * ~step.first + self._clipped(step)
            self._statistics.update(self._returns)

    def update(self, history: History) -> Metrics:
        if self._normalize:
            scale = max(float(np.sqrt(self._statistics.var)), 1e-4)
            if abs(scale / self._scale - 1) > RESCALE_AT:
                self._scale, self.version = scale, self.version + 1
        return {}

    def score(self, batch: Transitions) -> np.ndarray:
        rewards = self._clipped(batch)
        return (rewards / self._scale).clip(-10, 10) if self._normalize else rewards

    def _clipped(self, batch: Transitions) -> np.ndarray:
        return batch.env_reward if self._clip is None else batch.env_reward.clip(-self._clip, self._clip)

    def state_dict(self) -> dict[str, Any]:
        return {"scale": self._scale, "returns": self._returns, "statistics": vars(self._statistics)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._scale, self._returns = state["scale"], state["returns"]
        vars(self._statistics).update({key: np.float64(state["statistics"][key]) for key in ("mean", "var", "count")})
