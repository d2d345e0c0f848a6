"""From a path to an expert's transitions in the env's own terms."""

import hashlib
import math
from functools import cached_property
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rlfb.data.demonstrations.recording import Recording
from rlfb.data.demonstrations.units import ActionScale, fit_actions, fit_observations
from rlfb.data.guarded import check_size, reading
from rlfb.data.spaces import leaves
from rlfb.data.transitions import Transitions
from rlfb.errors import RlfbError

FORMATS = "an .npz or a dataset folder of rlfb or imitation, a Minari dataset, or DI-engine's expert_data.pkl"


class Demonstrations:
    """Each observation is held once. Without actions, `action` has no columns."""

    def __init__(self, recording: Recording, path: Path) -> None:
        self.path, self._obs, lengths = path, recording.obs, recording.lengths
        self.has_actions, self.has_episodes = recording.actions is not None, recording.has_episodes
        self.steps_to_next_obs, self.n_episodes = recording.steps_to_next_obs, len(lengths)
        self._ends, self._lengths, self._terminated = lengths.cumsum(), lengths, recording.terminated
        self._actions = np.zeros((len(self), 0)) if recording.actions is None else recording.actions

    def __len__(self) -> int:
        return int(self._ends[-1])

    @property
    def termination_rate(self) -> float:
        """The share of steps that end their episode for good. An n-step file flags each end n times."""
        return self._terminated.sum() / len(self) / max(self.steps_to_next_obs, 1)

    def steps_of(self, episode: int) -> np.ndarray:
        return np.arange(self._ends[episode] - self._lengths[episode], self._ends[episode])

    def at(self, steps: np.ndarray) -> Transitions:
        """The steps are in the order of the episodes, if the file has those."""
        episodes = self._ends.searchsorted(steps, "right")
        ends, terminated, rows = self._ends[episodes], self._terminated[episodes], steps + episodes
        is_last = steps == ends - 1
        return Transitions(
            {
                **{name: column[rows] for name, column in self._obs.items()},
                **{f"next_{name}": column[rows + 1] for name, column in self._obs.items()},
                "action": self._actions[steps],
                "first": steps == ends - self._lengths[episodes],
                "terminated": is_last & terminated,
                "truncated": is_last & ~terminated,
            }
        )

    @cached_property
    def transitions(self) -> Transitions:
        """All of them, as a copy in which each observation stands twice."""
        return self.at(np.arange(len(self)))

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in (*self._obs.values(), self._actions, self._ends, self._terminated):
            digest.update(array.ravel().data)
        return digest.hexdigest()


def _read(path: Path, n_episodes: int | None, with_actions: bool) -> Recording:
    from rlfb.data.demonstrations import di_engine, imitation, minari  # h5py and Arrow are slow to import

    if folder := minari.data_folder(path):
        return minari.read(folder, n_episodes, with_actions)
    if path.is_dir():
        if files := imitation.dataset_files(path):
            return imitation.read_dataset(files, n_episodes)
        if not (path := path / "expert_data.pkl").is_file():
            raise ValueError(f"it is not {FORMATS}")
    check_size(path, None)
    with path.open("rb") as file:
        start = file.read(2)
    if start == b"PK":
        return imitation.read_npz(path)
    if start[:1] == b"\x80":
        return di_engine.read(path)
    raise ValueError(f"it is not {FORMATS}")


def _keep_first(recording: Recording, n_episodes: int) -> None:
    if not recording.has_episodes:
        raise ValueError("it does not say where its episodes begin, so n_episodes must be null")
    if n_episodes > len(recording.lengths):
        raise ValueError(f"n_episodes is {n_episodes}, but it has {len(recording.lengths)}")
    recording.lengths, recording.terminated = recording.lengths[:n_episodes], recording.terminated[:n_episodes]
    n_steps = recording.lengths.sum()
    recording.obs = {name: column[: n_steps + n_episodes] for name, column in recording.obs.items()}
    recording.actions = None if recording.actions is None else recording.actions[:n_steps]


def _real_terminations(recording: Recording, time_limit: float) -> np.ndarray:
    if recording.has_episodes:
        return recording.terminated & (recording.lengths < time_limit)
    # Loose rows: the flags are time limits if there are no more of them than time limits would make.
    n_ends = recording.terminated.sum() / max(recording.steps_to_next_obs, 1)
    return recording.terminated & (n_ends > math.ceil(len(recording.lengths) / time_limit))


def read_demonstrations(
    path: str | Path,
    observation_space: spaces.Space,
    action_space: spaces.Space | None,
    n_episodes: int | None = None,
    action_scale: ActionScale = "auto",
    time_limit: int | None = None,
) -> Demonstrations:
    """The first `n_episodes`, or all. Without an `action_space`, actions are left out.

    Some formats have one flag for terminations and time limits alike; the env's `time_limit` tells those apart.
    """
    if not (path := Path(path)).exists():
        raise RlfbError(f"The demonstrations {path} do not exist.")
    with reading(f"the demonstrations {path}"):
        recording = _read(path, n_episodes, action_space is not None)
        if not recording.lengths.sum():
            raise ValueError("it has no steps")
        if n_episodes:
            _keep_first(recording, n_episodes)
        if recording.obs.keys() != (wanted := leaves(observation_space)).keys():
            raise ValueError(f"it has {', '.join(recording.obs)}, but the env has {observation_space}")
        recording.obs = {
            name: fit_observations(recording.obs[name], leaf, name, not recording.is_ours)
            for name, leaf in wanted.items()
        }
        if action_space is None or recording.actions is None:
            recording.actions = None
        else:
            recording.actions = fit_actions(recording.actions, action_space, recording.action_bounds, action_scale)
        if recording.flags_time_limits:
            recording.terminated = _real_terminations(recording, time_limit or math.inf)
    return Demonstrations(recording, path)
