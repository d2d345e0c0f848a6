"""Reading other people's pickles as plain data. Nothing that a file names is ever imported or called."""

import pickle
import pickletools
from collections import OrderedDict, deque
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

MAX_LISTED_NUMBERS = 2**24
CHECKED_OPCODES = 2**16
"""Python reads them twenty times slower than it unpickles them, so a large file is checked only at its start."""


class _Dtype:
    """NumPy's own classes are not used: a crafted dtype or array state can make them read arbitrary memory."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code

    def read(self, data: bytes) -> np.ndarray:
        if (dtype := np.dtype(self.code)).kind not in "biuf":
            raise ValueError(f"an array of {dtype} stands where numbers should")
        return np.frombuffer(data, dtype)


class _Array:
    """Becomes an array under `np.asarray`, so values that nobody reads may be of any type."""

    def __init__(self, data: Any = None, dtype: Any = None, shape: Any = (), order: Any = "C") -> None:
        self.data, self.element, self.shape, self.order = data, dtype, shape, order

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, self.shape, self.element, is_fortran, self.data = state
        self.order = "F" if is_fortran else "C"

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(_Dtype.read(self.element, self.data).reshape(self.shape, order=self.order), dtype)


def as_array(value: Any) -> np.ndarray:
    """A pickle can use one list many times over, so a few bytes of nested lists can stand for a huge array."""
    size, depth, inner = 1, 0, value
    while isinstance(inner, list | tuple | deque) and inner:
        if (size := size * len(inner)) > MAX_LISTED_NUMBERS or (depth := depth + 1) > 32:
            raise ValueError(f"it has nested lists of over {MAX_LISTED_NUMBERS:,} numbers, or without end")
        inner = inner[0]
    return np.asarray(value)


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return dtype.read(data).item() if np.dtype(dtype.code).kind in "biuf" else data


_STAND_INS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "collections.deque": deque,
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),  # how protocol 2 writes bytes
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _Array,
}


class _Unread(dict[Any, Any]):
    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _PlainUnpickler(pickle.Unpickler):
    stand_ins: Mapping[str, Any]
    skips_objects: bool

    def find_class(self, module: str, name: str) -> Any:
        if (stand_in := self.stand_ins.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")) is None:
            if self.skips_objects:
                return type("Unread", (_Unread,), {})
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, but only plain data is allowed")
        # A fresh function each time: given one of our classes itself, a pickle could set its attributes.
        return lambda *arguments: stand_in(*arguments)


def load_plain(path: Path, stand_ins: Mapping[str, Any] | None = None, skip_objects: bool = False) -> Any:
    """Containers, numbers, text and arrays, and any further `stand_ins`. A damaged file can raise nearly anything.

    With `skip_objects`, any other object becomes an empty dict, where it would otherwise be refused.
    """
    with path.open("rb") as file:
        for opcode, number, place in islice(pickletools.genops(file), CHECKED_OPCODES):
            if opcode.name.endswith("PUT") and int(number or 0) > (place or 0):  # the unpickler would make room for all
                raise ValueError("it is damaged: it numbers more objects than it holds")
        file.seek(0)
        unpickler = _PlainUnpickler(file)
        unpickler.stand_ins, unpickler.skips_objects = {**_STAND_INS, **(stand_ins or {})}, skip_objects
        return unpickler.load()
