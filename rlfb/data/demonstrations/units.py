"""Bringing a file's observations and actions into the env's layout and units, or saying why that cannot be done."""

from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rlfb.data.spaces import is_image

ActionScale = Literal["auto", "env", "unit"]
TOLERANCE = 1e-4
LOOKS_SCALED_FROM = 0.9
"""Actions that come this near to 1, and never pass it, may have been scaled to -1..1."""
STRAY_SHARE = 0.1
"""Envs do overstep their own bounds, so observations are refused only if this share are this share of the range out."""
CHECKED_ROWS = 10_000


def _shaped(values: np.ndarray, space: Any, name: str) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"its {name} holds {values.dtype}, not numbers")
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        row = np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(1))[0]
        raise ValueError(f"its {name} has NaN or infinity in row {row}")
    shape = values.shape[1:]
    if shape != space.shape and is_image(space) and len(shape) == 3:
        for moved in (np.moveaxis(values, 3, 1), np.moveaxis(values, 1, 3)):  # channels first, or last
            values = moved if moved.shape[1:] == space.shape else values
    if [n for n in values.shape[1:] if n != 1] != [n for n in space.shape if n != 1]:
        raise ValueError(f"its {name} has the shape {shape}, but the env's is {space}")
    return values.reshape(len(values), *space.shape)


def _as_choices(values: np.ndarray, space: Any, name: str) -> np.ndarray:
    start = getattr(space, "start", 0)
    sizes = (
        2 if isinstance(space, spaces.MultiBinary) else space.n if isinstance(space, spaces.Discrete) else space.nvec
    )
    is_whole = values.dtype.kind != "f" or (values == values.round()).all()
    if not is_whole or (values.min(0) < start).any() or (values.max(0) >= start + sizes).any():
        raise ValueError(f"its {name} has values from {values.min()} to {values.max()}, but the env's is {space}")
    return values.astype(space.dtype, copy=False)


def fit_observations(values: np.ndarray, space: Any, name: str, checks_bounds: bool) -> np.ndarray:
    values = _shaped(values, space, name)
    if not isinstance(space, spaces.Box):
        return _as_choices(values, space, name)
    if is_image(space) and values.dtype.kind == "f" and values.max() <= 1:
        values = (values * 255).round()
    sample, margin = values[:: len(values) // CHECKED_ROWS + 1], STRAY_SHARE * (space.high.astype(float) - space.low)
    strays = ((sample < space.low - margin) | (sample > space.high + margin)).reshape(len(sample), -1).any(1).mean()
    if checks_bounds and strays > STRAY_SHARE:
        raise ValueError(
            f"{strays:.0%} of its {name} lies far outside the env's {space}: it is normalised, or from another env"
        )
    return values.astype(space.dtype, copy=False)


def _bounds_in_file(values: np.ndarray, space: spaces.Box, stated: Any, scale: ActionScale) -> tuple[Any, ...]:
    own, unit = (space.low, space.high), (-1.0, 1.0)
    if scale != "auto":
        return own if scale == "env" else unit
    if isinstance(stated, tuple) and np.isfinite(stated).all():
        return tuple(np.reshape(bound, space.shape) if np.ndim(bound) else bound for bound in stated)
    reach, env_is_unit = np.abs(values).max(), (space.low == -1).all() and (space.high == 1).all()
    fits_unit = reach <= 1 + TOLERANCE
    fits_env = (values.min(0) >= space.low - TOLERANCE).all() and (values.max(0) <= space.high + TOLERANCE).all()
    if stated == "unit":
        if fits_unit or env_is_unit:
            return unit
        doubt = "should be scaled to -1..1 in this format"
    elif not fits_env:
        doubt = "leave the env's bounds"
    elif fits_unit and reach > LOOKS_SCALED_FROM and not env_is_unit:
        doubt = "look scaled to -1..1"
    else:
        return own
    raise ValueError(
        f"its actions {doubt}: they run from {values.min():.3g} to {values.max():.3g}, and the env's are {space}. "
        "Beside the file, set action_scale=unit to stretch -1..1 to the env's bounds, or action_scale=env to clip them"
    )


def fit_actions(values: np.ndarray, space: Any, stated_bounds: Any, scale: ActionScale) -> np.ndarray:
    values = _shaped(values, space, "action")
    if not isinstance(space, spaces.Box):
        return _as_choices(values, space, "action")
    if values.dtype.kind != "f" and space.dtype.kind == "f":
        raise ValueError(f"its actions are discrete, but the env's are {space}")
    low, high = _bounds_in_file(values, space, stated_bounds, scale)
    if np.any(low != space.low) or np.any(high != space.high):
        values = space.low + (values - low) * (space.high - space.low) / np.maximum(np.subtract(high, low), 1e-12)
    return values.clip(space.low, space.high).astype(space.dtype, copy=False)
