"""The run's one store of recent transitions: replay buffer, rollout and source of clips alike."""

from collections.abc import Iterator, Mapping
from functools import cache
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


@cache
def _kept_as(name: str) -> tuple[str, bool] | None:
    """The column that holds a transition's, and whether it does so in the following row."""
    if name == EXTRA + FRAME or name.startswith(SENSED):
        return None
    return (name.removeprefix(NEXT), True) if is_obs_column(name, "next_obs") else (name, False)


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
        rows = self.stop % self._rows, (self.stop + 1) % self._rows
        for name, values in step.columns.items():
            if kept := _kept_as(name):
                self._column(kept[0], values)[rows[kept[1]]] = values
        self.stop += 1
        self._set_aside(step.done.nonzero()[0])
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
        first, last = max(start, self.start), self.stop if stop is None else stop
        return np.divmod(np.arange(first * self.n_envs, last * self.n_envs), self.n_envs)

    def at(self, times: np.ndarray, envs: np.ndarray) -> Transitions:
        """The transitions at these places. A column is copied when first read, so read before adding more."""
        return Transitions(_Gathered(self, times, envs))

    def write(self, name: str, times: np.ndarray, envs: np.ndarray, values: np.ndarray) -> None:
        """Fill in a column of one number per transition after the fact."""
        self._column(name, np.zeros(self.n_envs, values.dtype))[times % self._rows, envs] = values

    def names(self) -> list[str]:
        return [*self._columns, *(NEXT + name for name in self._columns if is_obs_column(name))]

    def read(self, name: str, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return _Gathered(self, times, envs)[name]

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
        self._places = times % history._rows * history.n_envs + envs
        self._read: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            self._read[name] = self._gather(*_kept_as(name) or (name, False))
        return self._read[name]

    def _gather(self, name: str, is_next: bool) -> np.ndarray:
        column = self._history._columns[name]
        flat = column.reshape(len(column) * self._history.n_envs, *column.shape[2:])
        if not is_next:
            return flat.take(self._places, 0)
        values = flat.take(self._places + self._history.n_envs, 0, mode="wrap")
        for i in (self["terminated"] | self["truncated"]).nonzero()[0].tolist():
            values[i] = self._history._last_obs[self._times[i]][self._envs[i]][name]
        return values

    def __contains__(self, name: object) -> bool:
        return (_kept_as(name) or (name,))[0] in self._history._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._history.names())

    def __len__(self) -> int:
        return len(self._history.names())
