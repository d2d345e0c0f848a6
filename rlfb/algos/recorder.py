"""The training envs as an algorithm sees them: episodes restart, and every raw transition goes to the feed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlfb.algos.feed import Feed
from rlfb.data.history import LOST
from rlfb.data.spaces import Obs, map_obs
from rlfb.data.transitions import EXTRA, Transitions, obs_columns, sensed_columns
from rlfb.errors import RlfbError
from rlfb.policies.view import View
from rlfb.protocols import FIRST_TRAINING_SEED, Envs


class Recorder:
    """It gives the algorithm viewed observations. Rewards reach that from the history."""

    feed: Feed
    obs: Obs
    viewed: Obs
    first: np.ndarray

    def __init__(self, envs: Envs, n_envs: int, view: View, rng: np.random.Generator) -> None:
        self.num_envs, self.observation_space, self.action_space = n_envs, view.observation_space, view.action_space
        self.envs, self.view, self._rng = envs, view, rng
        self._rows, self._episode_seeds = np.arange(n_envs), np.zeros(n_envs, np.int64)
        self._sensed: dict[str, np.ndarray] = {}
        """By name, what the last step led to."""

    def _start_episodes(self, rows: np.ndarray) -> Obs:
        self._episode_seeds = self._episode_seeds.copy()
        self._episode_seeds[rows] = self._rng.integers(FIRST_TRAINING_SEED, 2**32, len(rows))
        return self.envs.reset(rows, self._episode_seeds[rows])

    def _show(self, obs: Obs, first: np.ndarray) -> None:
        self.obs, self.first, self.viewed = obs, first, self.view(obs, learn=True)

    def reset(self) -> Obs:
        self._show(self._start_episodes(self._rows), np.ones(self.num_envs, bool))
        return self.viewed

    def _sense_start(self, name: str) -> np.ndarray:
        """Only envs that have been reset since their last step are asked again."""
        if name not in self._sensed:
            return self.envs.sense(name, self._rows)
        values = self._sensed[name]
        if self.first.any():
            values = values.copy()
            values[self.first] = self.envs.sense(name, np.flatnonzero(self.first))
        return values

    def advance(self, actions: np.ndarray, extras: Mapping[str, np.ndarray] | None = None) -> Transitions:
        """Take one step in every env, with the env's own actions, and restart the episodes that end."""
        extras = {**self.envs.extras(self._rows), **(extras or {})}
        sensed_before = {name: self._sense_start(name) for name in self.feed.reward.senses}
        outcome = self.envs.step(self._rows, actions)
        sensed: dict[str, np.ndarray] = {}
        for name, before in sensed_before.items():
            self._sensed[name] = self.envs.sense(name, self._rows)
            sensed |= sensed_columns(name, before, self._sensed[name])
        results = {**obs_columns("next_obs", outcome.obs), "env_reward": outcome.reward.astype(np.float32)}
        for name, values in results.items():
            if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) < values.size:
                what = "reward" if name == "env_reward" else "observation"
                cause = (
                    "The env's"
                    if np.isfinite(actions).all()
                    else "Training diverged: the actions are NaN, and the env's"
                )
                raise RlfbError(f"{cause} {what} is NaN or infinite at step {self.feed.history.stop * self.num_envs}.")
        if (lost := self.envs.lost(self._rows)) is not None:
            results[LOST] = lost
        step = Transitions(
            {
                **obs_columns("obs", self.obs),
                **results,
                **sensed,
                **{EXTRA + name: values for name, values in extras.items()},
                "action": actions,
                "first": self.first,
                "seed": self._episode_seeds,
                "terminated": outcome.terminated,
                "truncated": outcome.truncated & ~outcome.terminated,
            }
        )
        self.feed.record(step)
        obs, done = outcome.obs, step.done
        if len(ended := done.nonzero()[0]):
            obs = map_obs(np.copy, obs)
            fresh = obs_columns("obs", self._start_episodes(ended))
            for name, column in obs_columns("obs", obs).items():
                column[ended] = fresh[name]
        self._show(obs, done)
        return step

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "envs": self.envs.state_dict(),
            "obs": self.obs,
            "seeds": self._episode_seeds,
            "first": self.first,
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Returns whether the episodes carry on. Envs that cannot be restored start new ones."""
        self._rng.bit_generator.state, self._episode_seeds = state["rng"], state["seeds"]
        if state["envs"] is None:
            self.feed.history.cut()
            self.reset()
            return False
        self.envs.load_state_dict(state["envs"])
        self.obs, self.first, self.viewed = state["obs"], state["first"], self.view(state["obs"])
        return True
