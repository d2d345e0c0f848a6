"""Demonstrations as a file holds them, before they are fitted to an env."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from rlfb.data.memory import total_memory
from rlfb.errors import check_version

FORMAT_VERSION = 1
MEMORY_SHARE = 0.5
"""Of this machine's memory: the most that a file may hold once it is unpacked."""


class Recorded(NamedTuple):
    """An episode of T steps."""

    obs: dict[str, np.ndarray]
    """T + 1 rows in each column: `obs`, or `obs.KEY` for each entry of a Dict."""
    actions: np.ndarray | None
    terminated: bool
    rewards: np.ndarray | None = None
    """Written for other programs. rlfb never reads them."""


@dataclass
class Recording:
    """Episodes end to end. A file of loose transitions is so many episodes of one step."""

    obs: dict[str, np.ndarray]
    actions: np.ndarray | None
    lengths: np.ndarray
    terminated: np.ndarray
    """One flag per episode."""
    flags_time_limits: bool = False
    """Whether `terminated` is also set where an episode only ran out of time."""
    action_bounds: tuple[Any, Any] | Literal["unit"] | None = None
    """What the file says that they are. `unit` is a format's convention, which a file may have broken."""
    has_episodes: bool = True
    steps_to_next_obs: int = 1
    is_ours: bool = False

    def take_note(self, note: Mapping[str, Any] | None, path: object) -> Recording:
        """Take in what rlfb wrote beside the arrays, if it was rlfb that wrote them."""
        if note is not None:
            check_version(path, note.get("version"), FORMAT_VERSION)
            self.is_ours, self.flags_time_limits = True, False
            space = note["action_space"]
            self.action_bounds = (space["low"], space["high"]) if space["type"] == "Box" else None
        return self


class Allowance:
    """Counts what a file says that it holds, before that is unpacked."""

    def __init__(self) -> None:
        self._most = self._left = MEMORY_SHARE * total_memory()

    def spend(self, n_bytes: int) -> None:
        self._left -= n_bytes
        if self._left < 0:
            raise ValueError(f"it holds over {self._most / 2**30:.1f} GiB, which is half of this machine's memory")


class _Column:
    """Grows in place, where joining a list of arrays would hold everything twice."""

    def __init__(self, name: str, like: np.ndarray) -> None:
        if like.dtype.kind not in "biuf":
            raise ValueError(f"its {name} holds {like.dtype}, not numbers")
        self._name, self._bytes, self._dtype, self._shape = name, bytearray(), like.dtype, like.shape[1:]

    def append(self, rows: np.ndarray) -> None:
        if rows.shape[1:] != self._shape or not np.can_cast(rows.dtype, self._dtype, "same_kind"):
            raise ValueError(
                f"its {self._name} changes from {self._dtype}{self._shape} to {rows.dtype}{rows.shape[1:]}"
            )
        self._bytes += rows.astype(self._dtype, copy=False).tobytes()

    def array(self) -> np.ndarray:
        return np.frombuffer(self._bytes, self._dtype).reshape(-1, *self._shape)


def joined(episodes: Iterable[Recorded], **facts: Any) -> Recording:
    columns: dict[str, _Column] = {}
    lengths, terminated = [], []
    for number, episode in enumerate(episodes):
        arrays = episode.obs | ({} if episode.actions is None else {"actions": episode.actions})
        columns = columns or {name: _Column(name, rows) for name, rows in arrays.items()}
        steps = {len(rows) - (name != "actions") for name, rows in arrays.items()}
        if len(steps) != 1 or arrays.keys() != columns.keys():
            sizes = ", ".join(f"{len(rows)} {name}" for name, rows in arrays.items())
            raise ValueError(f"episode {number} has {sizes}, but should have one more observation than actions")
        for name, rows in arrays.items():
            columns[name].append(rows)
        lengths.append(steps.pop())
        terminated.append(episode.terminated)
    obs = {name: column.array() for name, column in columns.items()}
    return Recording(obs, obs.pop("actions", None), np.array(lengths, int), np.array(terminated, bool), **facts)
