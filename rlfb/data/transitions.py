"""A batch of raw transitions, as named columns."""

from collections.abc import Iterator, Mapping

import numpy as np

from rlfb.data.spaces import Obs

EXTRA = "extra."
SENSED = "sensed."


def obs_columns(prefix: str, obs: Obs) -> dict[str, np.ndarray]:
    return {f"{prefix}.{key}": value for key, value in obs.items()} if isinstance(obs, dict) else {prefix: obs}


def sensed_columns(name: str, before: np.ndarray, after: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{SENSED}{name}.before": before, f"{SENSED}{name}.after": after}


def is_obs_column(name: str, prefix: str = "obs") -> bool:
    return name.partition(".")[0] == prefix


class Transitions:
    """Transitions exactly as the env saw them: nothing is normalised, rescaled or transposed.

    Every column has one row per transition. `next_obs` at an episode's end is that episode's last observation.
    """

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(self.action)

    def _obs(self, prefix: str) -> Obs:
        if prefix in self.columns:
            return self.columns[prefix]
        return {name[len(prefix) + 1 :]: self.columns[name] for name in self.columns if is_obs_column(name, prefix)}

    @property
    def obs(self) -> Obs:
        return self._obs("obs")

    @property
    def next_obs(self) -> Obs:
        return self._obs("next_obs")

    @property
    def action(self) -> np.ndarray:
        return self.columns["action"]

    @property
    def env_reward(self) -> np.ndarray:
        """The true reward. Only `reward=env`, simulated teachers and logging may read it."""
        return self.columns["env_reward"]

    @property
    def first(self) -> np.ndarray:
        """Whether `obs` opens an episode."""
        return self.columns["first"]

    @property
    def seed(self) -> np.ndarray:
        """That the episode was started with."""
        return self.columns["seed"]

    @property
    def terminated(self) -> np.ndarray:
        return self.columns["terminated"]

    @property
    def truncated(self) -> np.ndarray:
        return self.columns["truncated"]

    @property
    def done(self) -> np.ndarray:
        return self.terminated | self.truncated

    def split(self, size: int) -> Iterator[Transitions]:
        for start in range(0, len(self), size):
            yield Transitions({name: column[start : start + size] for name, column in self.columns.items()})

    def extra(self, name: str) -> np.ndarray:
        """A named column that the env, the policy or a reward attached; it describes `obs`."""
        return self.columns[EXTRA + name]

    def sensed(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """One of a reward's `senses`, at `obs` and at `next_obs`. Only steps that are being observed have them."""
        return self.columns[f"{SENSED}{name}.before"], self.columns[f"{SENSED}{name}.after"]
