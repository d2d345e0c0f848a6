"""DI-engine's `expert_data.pkl`: a pickled list with a dict of tensors for each transition, in no usable order."""

import gc
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlfb.data.demonstrations.recording import Allowance, Recording
from rlfb.data.pickles import as_array, load_plain

# A storage is pickled as the bytes of an old-style `torch.save`. Those are only sliced here, never unpickled.
_STORAGE_TYPE = re.compile(rb"ctorch\n(\w+)Storage\n")
_END_OF_KEYS = b"q\x01a."
_DTYPES = {b"Float": "<f4", b"Double": "<f8", b"Half": "<f2", b"Long": "<i8", b"Int": "<i4", b"Short": "<i2"}
_DTYPES |= {b"Char": "i1", b"Byte": "u1", b"Bool": "?"}


class _Tensor(tuple[Any, ...]):
    """The arguments that torch would rebuild it from."""

    __slots__ = ()


_STAND_INS = {
    "torch._utils._rebuild_tensor_v2": lambda *arguments: _Tensor(arguments[:4]),
    "torch.storage._load_from_bytes": lambda data: data,
}


def _as_array(value: Any) -> np.ndarray:
    if type(value) is not _Tensor:
        return as_array(value)
    data, offset, shape, strides = value
    found = _STORAGE_TYPE.search(data, 0, 512)
    if found is None:
        raise ValueError("a tensor is damaged")
    dtype, start = np.dtype(_DTYPES[found[1]]), data.index(_END_OF_KEYS, found.end()) + len(_END_OF_KEYS) + 8
    if min(offset, *strides, 0) < 0:
        raise ValueError("a tensor is damaged")
    return np.ndarray(shape, dtype, data, start + offset * dtype.itemsize, [n * dtype.itemsize for n in strides])


def _stacked(values: Sequence[Any], name: str, allowance: Allowance) -> np.ndarray:
    like = _as_array(values[0])
    allowance.spend(like.nbytes * len(values))
    if like.dtype.kind not in "biuf":
        raise ValueError(f"its {name} holds {like.dtype}, not numbers")
    stack = np.empty((len(values), *like.shape), like.dtype)
    for row, array in enumerate(map(_as_array, values)):
        if array.shape != like.shape:
            raise ValueError(f"its {name} changes from the shape {like.shape} to {array.shape}")
        stack[row] = array
    return stack


def read(path: Path) -> Recording:
    allowance = Allowance()
    allowance.spend(path.stat().st_size)
    collects = gc.isenabled()
    gc.disable()  # it would walk the millions of new objects again and again
    try:
        return _recording(load_plain(path, _STAND_INS), allowance)
    finally:
        if collects:
            gc.enable()


def _recording(rows: Any, allowance: Allowance) -> Recording:
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) and "obs" in row for row in rows):
        raise ValueError("it should be a list of dicts with obs and action, as DI-engine writes it")
    first = rows[0]
    # With n-step rows, `next_obs` and `done` are n steps on, and there are n rewards.
    steps_to_next = _as_array(first.get("reward", 0)).size if "next_obs" in first else 0
    both = [row[name] for row in rows for name in ("obs", "next_obs" if steps_to_next else "obs")]
    if isinstance(first["obs"], dict):
        obs = {f"obs.{key}": _stacked([o[key] for o in both], f"obs.{key}", allowance) for key in first["obs"]}
    else:
        obs = {"obs": _stacked(both, "obs", allowance)}
    return Recording(
        obs,
        _stacked([row["action"] for row in rows], "action", allowance) if "action" in first else None,
        np.ones(len(rows), int),
        np.array([_as_array(row.get("done", False)).any() for row in rows]),
        flags_time_limits=True,
        action_bounds="unit",
        has_episodes=False,
        steps_to_next_obs=steps_to_next,
    )
