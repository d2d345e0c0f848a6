"""The run's one store of recent transitions: replay buffer, rollout and source of clips alike."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rlfb.data.transitions import EXTRA, SENSED, Transitions, is_obs_column

NEXT = "next_"
SCORE = "score"
"""The column of training rewards, filled in after the steps are added."""
LOST = "lost"
"""Where an env can fail, the column that marks steps with no outcome. Each only fills its row, as a truncation."""
FRAME = "frame"
"""The extra in which an env shows `obs` at full size. A reward sees it pass, but it is too large to be kept here."""


def was_lost(steps: Transitions) -> np.ndarray:
    return steps.columns.get(LOST, np.zeros(len(steps), bool))


class History:
    """A ring of the last `capacity` vector steps, addressed by absolute time and env.

    Each observation is stored once. A transition's `next_obs` is the following row's `obs`, except at an
    episode's end, where it is kept aside; the spare row holds the newest transition's.
    """

    def __init__(self, n_envs: int, capacity: int) -> None:
        self.n_envs, self.capacity = n_envs, capacity
        self.start = self.stop = 0
        self._rows = capacity + 1
        self._columns: dict[str, np.ndarray] = {}
        self._last_obs: dict[int, dict[int, dict[str, np.ndarray]]] = {}  # time -> env -> column

    def _column(self, name: str, like: np.ndarray) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = np.zeros((self._rows, *like.shape), like.dtype)
        return self._columns[name]

    def add(self, step: Transitions) -> None:
        """Append one transition per env."""
        row = self.stop % self._rows
        for name, values in step.columns.items():
            if is_obs_column(name, "next_obs"):
                self._column(name.removeprefix(NEXT), values)[(row + 1) % self._rows] = values
            elif name != EXTRA + FRAME and not name.startswith(SENSED):
                self._column(name, values)[row] = values
        self.stop += 1
        self._set_aside(np.flatnonzero(step.done))
        if self.stop - self.start > self.capacity:
            self._last_obs.pop(self.start, None)
            self.start += 1

    def _set_aside(self, envs: np.ndarray) -> None:
        for env in envs.tolist():
            self._last_obs.setdefault(self.stop - 1, {})[env] = {
                name: np.array(column[self.stop % self._rows, env])
                for name, column in self._columns.items()
                if is_obs_column(name)
            }

    def cut(self) -> None:
        """Mark every running episode as truncated, for when the envs cannot carry on from here."""
        if self.stop > self.start:
            running = np.flatnonzero(~self.at(*self.index(self.stop - 1)).done)
            self._columns["truncated"][(self.stop - 1) % self._rows, running] = True
            self._set_aside(running)

    def index(self, start: int, stop: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Time and env of every transition in a range of vector steps, in the order they happened."""
        times = np.arange(max(start, self.start), self.stop if stop is None else stop)
        return np.repeat(times, self.n_envs), np.tile(np.arange(self.n_envs), len(times))

    def at(self, times: np.ndarray, envs: np.ndarray) -> Transitions:
        """The transitions at these places. A column is copied when first read, so read before adding more."""
        return Transitions(_Gathered(self, times, envs))

    def write(self, name: str, times: np.ndarray, envs: np.ndarray, values: np.ndarray) -> None:
        """Fill in a column of one number per transition after the fact."""
        self._column(name, np.zeros(self.n_envs, values.dtype))[times % self._rows, envs] = values

    def names(self) -> list[str]:
        return [*self._columns, *(NEXT + name for name in self._columns if is_obs_column(name))]

    def read(self, name: str, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        if not is_obs_column(name, "next_obs"):
            return self._columns[name][times % self._rows, envs]
        name = name.removeprefix(NEXT)
        values = self.read(name, times + 1, envs)
        for i in np.flatnonzero(self.read("terminated", times, envs) | self.read("truncated", times, envs)):
            values[i] = self._last_obs[times[i]][envs[i]][name]
        return values

    def state_dict(self) -> dict[str, Any]:
        ends = [(time, env) for time, by_env in self._last_obs.items() for env in by_env]
        obs_names = list(filter(is_obs_column, self._columns)) if ends else []
        return {
            "start": self.start,
            "stop": self.stop,
            "rows": self._rows,
            "columns": {name: column[: self.stop + 1] for name, column in self._columns.items()},
            "ends": np.array(ends, np.int64).reshape(-1, 2),
            "last_obs": {name: np.stack([self._last_obs[t][env][name] for t, env in ends]) for name in obs_names},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what fits: the capacity may differ from the saved one."""
        self.stop = state["stop"]
        self.start = max(state["start"], self.stop - self.capacity)
        times = np.arange(self.start, self.stop + 1)
        for name, saved in state["columns"].items():
            self._column(name, saved[0])[times % self._rows] = saved[times % state["rows"]]
        for i, (time, env) in enumerate(state["ends"].tolist()):
            if time >= self.start:
                self._last_obs.setdefault(time, {})[env] = {k: np.array(v[i]) for k, v in state["last_obs"].items()}


class _Gathered(Mapping[str, np.ndarray]):
    def __init__(self, history: History, times: np.ndarray, envs: np.ndarray) -> None:
        self._history, self._times, self._envs = history, times, envs
        self._read: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            self._read[name] = self._history.read(name, self._times, self._envs)
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._history.names())

    def __len__(self) -> int:
        return len(self._history.names())
