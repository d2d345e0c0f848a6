"""Gymnasium spaces: classifying them, laying out their images, and writing them as JSON."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlfb.errors import RlfbError

Obs = np.ndarray | dict[str, np.ndarray]

MIN_IMAGE_SIDE = 5
"""A smaller uint8 array is a table of numbers rather than a picture."""
MAX_NUMBERS = 2**26
"""In one element of a stored space, with discrete values as one-hot."""


def map_obs(function: Callable[[Any], Any], obs: Any) -> Any:
    return {key: function(value) for key, value in obs.items()} if isinstance(obs, dict) else function(obs)


def take(obs: Any, rows: Any) -> Any:
    return map_obs(lambda column: column[rows], obs)


def concatenated(batches: Sequence[Any]) -> Obs:
    if isinstance(batches[0], dict):
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)


def leaves(space: spaces.Space, prefix: str = "obs") -> dict[str, spaces.Space]:
    """The space's arrays under their column names: `obs`, or `obs.KEY` for each entry of a Dict."""
    if isinstance(space, spaces.Dict):
        return {f"{prefix}.{key}": leaf for key, leaf in space.items()}
    return {prefix: space}


def as_batch(values: Any, space: spaces.Space, what: str) -> tuple[Any, int | None]:
    """One element of the space, or a batch, as a batch; and its size, or None for one element."""
    if isinstance(space, spaces.Dict):
        if not isinstance(values, dict) or set(space.spaces) - set(values):
            raise RlfbError(f"{what} must be a dict with the keys {list(space.spaces)}.")
        batches = {key: as_batch(values[key], leaf, f"{what}'s {key!r}") for key, leaf in space.items()}
        return {key: batch for key, (batch, _) in batches.items()}, next(iter(batches.values()))[1]
    array = np.asarray(values).copy()
    if space.shape not in (array.shape, array.shape[1:]) or (is_image(space) and array.dtype != np.uint8):
        raise RlfbError(f"{what} is {array.dtype} of shape {array.shape}, which does not fit {space} or a batch of it.")
    array = array.astype(space.dtype, copy=False)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        if ((array < space.start) | (array >= space.start + sizes)).any():
            raise RlfbError(f"{what} has values outside {space}.")
    return (array[None], None) if array.shape == space.shape else (array, len(array))


def is_image(space: spaces.Space) -> bool:
    """Whether it holds uint8 pictures: [H, W], [H, W, C], [C, H, W] or stacked frames [N, H, W, C]."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) not in (2, 3, 4):
        return False
    return bool(space.high.max() == 255) and min(image_shape(space)[1:]) >= MIN_IMAGE_SIDE


def has_image(space: spaces.Space) -> bool:
    return any(map(is_image, leaves(space).values()))


def channels_first(images: np.ndarray) -> np.ndarray:
    """A batch of images in any layout of `is_image` as [batch, C, H, W]. The shortest axis is the channels."""
    if images.ndim == 3:
        return images[:, None]
    if images.ndim == 5:
        batch, frames, height, width, channels = images.shape
        return images.transpose(0, 1, 4, 2, 3).reshape(batch, frames * channels, height, width)
    return images if np.argmin(images.shape[1:]) == 0 else images.transpose(0, 3, 1, 2)


def image_shape(space: spaces.Space) -> tuple[int, ...]:
    """(C, H, W)."""
    return channels_first(np.empty((0, *(space.shape or ())), np.uint8)).shape[1:]


def n_bytes(space: spaces.Space) -> int:
    return sum(int(np.prod(leaf.shape or ())) * np.dtype(leaf.dtype).itemsize for leaf in leaves(space).values())


def to_json(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Dict():
            return {"type": "Dict", "spaces": {key: to_json(leaf) for key, leaf in space.items()}}
        case spaces.Box():
            low, high = ((b.flat[0] if (b == b.flat[0]).all() else b).tolist() for b in (space.low, space.high))
            return {"type": "Box", "low": low, "high": high, "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "shape": list(space.shape)}
    raise TypeError(f"{space} cannot be stored")


def both_to_json(holder: Any) -> dict[str, Any]:
    return {key: to_json(getattr(holder, key)) for key in ("observation_space", "action_space")}


def _n_numbers(data: dict[str, Any]) -> float:
    if data["type"] == "Dict":
        return sum(map(_n_numbers, data["spaces"].values()))
    sizes = np.abs(np.array(data.get("shape", data.get("nvec", data.get("n"))), float))
    return math.prod(sizes.tolist()) if "shape" in data else sizes.sum()


def from_json(data: dict[str, Any]) -> spaces.Space:
    if not _n_numbers(data) <= MAX_NUMBERS:
        raise ValueError(f"it has a space of over {MAX_NUMBERS:,} numbers")
    match data["type"]:
        case "Dict":
            return spaces.Dict([(key, from_json(leaf)) for key, leaf in data["spaces"].items()])
        case "Box" if np.dtype(data["dtype"]).kind in "biuf":
            low, high = (np.full(data["shape"], data[bound], data["dtype"]) for bound in ("low", "high"))
            return spaces.Box(low, high, dtype=np.dtype(data["dtype"]).type)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["shape"][0] if len(data["shape"]) == 1 else data["shape"])
    raise ValueError(f"it has an unknown kind of space: {data['type']} {data.get('dtype', '')}".strip())
