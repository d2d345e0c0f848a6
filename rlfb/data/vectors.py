"""Batches from any spaces as rows of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces


def n_choices(space: spaces.Discrete | spaces.MultiDiscrete) -> np.ndarray:
    """For each of its parts."""
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)


def _as_vector(values: np.ndarray, space: Any) -> np.ndarray:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return values.reshape(len(values), -1)
    sizes = n_choices(space)
    one_hot = np.zeros((len(values), sizes.sum()), np.float32)
    np.put_along_axis(one_hot, (values - space.start).reshape(len(values), -1) + sizes.cumsum() - sizes, 1, axis=1)
    return one_hot


def as_one_vector(columns: Mapping[str, np.ndarray], chosen: Mapping[str, spaces.Space]) -> np.ndarray:
    """The chosen columns side by side, [batch, numbers]. Discrete values become one-hot."""
    return np.concatenate([_as_vector(columns[name], space) for name, space in chosen.items()], 1, dtype=np.float32)
