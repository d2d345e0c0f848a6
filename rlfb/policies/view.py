"""The policy's view of an env: the only place where observations are normalised and spaces are reshaped."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd

from rlfb.data.spaces import Obs, channels_first, image_shape, is_image, leaves, map_obs
from rlfb.data.transitions import obs_columns

CLIP, EPSILON = 10.0, 1e-8  # as in SB3's VecNormalize


def _plain(space: spaces.Space) -> spaces.Space:
    """The space as SB3 wants it: counted from zero, flat or float32, and images channels first."""
    match space:
        case spaces.Dict():
            return spaces.Dict([(key, _plain(leaf)) for key, leaf in space.items()])
        case spaces.Box() if is_image(space):
            return spaces.Box(0, 255, image_shape(space), np.uint8)
        case spaces.Box():
            with np.errstate(over="ignore"):
                low, high = (np.atleast_1d(bound).astype(np.float32) for bound in (space.low, space.high))
            return spaces.Box(low, high)
        case spaces.Discrete():
            return spaces.Discrete(space.n)
        case spaces.MultiDiscrete():
            return spaces.MultiDiscrete(space.nvec.ravel())
    return space


def _to_plain(values: np.ndarray, space: Any, plain: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        values = values - space.start
    return values.reshape(len(values), *plain.shape).astype(plain.dtype, copy=False)


def _within(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """`clip`, which takes several times as long on a few numbers."""
    return np.minimum(np.maximum(values, low), high)


class View:
    rounds_actions = True
    """Where a Box holds whole numbers. Policies from checkpoints before version 3 have learned to have them cut off."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, normalize: bool) -> None:
        self.env_observation_space, self.env_action_space, self.normalize = observation_space, action_space, normalize
        self.observation_space, self.action_space = _plain(observation_space), _plain(action_space)
        if isinstance(self.action_space, spaces.Box):
            low, high = self.action_space.low.ravel(), self.action_space.high.ravel()
            self.action_space = spaces.Box(low, high + (high == low))  # SAC and TD3 divide by the width
        self._raw, self._plain = leaves(observation_space), leaves(self.observation_space)
        self._images = {name for name, leaf in self._raw.items() if is_image(leaf)}
        self.statistics = {
            name: RunningMeanStd(shape=leaf.shape)
            for name, leaf in self._plain.items()
            if normalize and isinstance(leaf, spaces.Box) and name not in self._images
        }

    def __call__(self, obs: Obs, learn: bool = False) -> Obs:
        """A batch of raw observations as the policy takes them; `learn` first adds them to the statistics."""
        if isinstance(obs, dict):
            return {
                key: self._leaf(name, obs[key], learn) for key, name in zip(obs, obs_columns("obs", obs), strict=True)
            }
        return self._leaf("obs", obs, learn)

    def _leaf(self, name: str, values: np.ndarray, learn: bool) -> np.ndarray:
        if name in self._images:
            # Convolutions learn fastest if a pixel's channels lie side by side in memory.
            return np.ascontiguousarray(channels_first(values).transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
        values = _to_plain(values, self._raw[name], self._plain[name])
        if (statistics := self.statistics.get(name)) is None:
            return values
        if learn:
            statistics.update(values)
        return _within((values - statistics.mean) / np.sqrt(statistics.var + EPSILON), -CLIP, CLIP).astype(np.float32)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        space: Any = self.env_action_space
        actions = actions.reshape(len(actions), *space.shape)
        actions = _within(actions, space.low, space.high) if isinstance(space, spaces.Box) else actions + space.start
        if self.rounds_actions and actions.dtype.kind == "f" != space.dtype.kind:
            actions = actions.round()
        return actions.astype(space.dtype, copy=False)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        return _to_plain(actions, self.env_action_space, self.action_space)

    def state_dict(self) -> dict[str, Any]:
        return {name: vars(statistics) for name, statistics in self.statistics.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, statistics in self.statistics.items():
            statistics.mean, statistics.var, statistics.count = (state[name][key] for key in ("mean", "var", "count"))


def as_tensors(obs: Any, device: torch.device) -> Any:
    if type(obs) is np.ndarray and device.type == "cpu":
        return torch.from_numpy(obs)
    return map_obs(lambda values: torch.as_tensor(values, device=device), obs)


def split(tensors: Any, size: int) -> Sequence[Any]:
    """A tensor, or a dict of them, in batches of this size."""
    if not isinstance(tensors, dict):
        return tensors.split(size)
    columns = (tensor.split(size) for tensor in tensors.values())
    return [dict(zip(tensors, parts, strict=True)) for parts in zip(*columns, strict=True)]
