"""A network's weights from a file, which must not make rlfb take far more memory than the file's own size."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MOST_GROWTH = 4
"""Of what a file holds, when it is unpacked or built. Shared weights and scratch copies need more than 1."""
SPARE_NUMBERS, LEAST_NUMBERS = 2**27, 2**14
_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)


def read_torch_file(path: Path) -> dict[str, Tensor]:
    """A state dict as `torch.save` writes it, on the CPU."""
    most = MOST_GROWTH * path.stat().st_size + 2**20
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most:
                raise ValueError(f"it unpacks to over {MOST_GROWTH} times its size, which torch's files never do")
    try:
        state = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # torch's own message would advise loading it unsafely
        raise ValueError("it is damaged, or holds more than tensors") from error
    if not isinstance(state, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items()):
        raise ValueError("it is not a state dict: tensors by name")
    if sum(tensor.nbytes for tensor in state.values()) > most:
        raise ValueError("its tensors claim more numbers than it holds")
    return state


def check_finite(weights: Mapping[str, Tensor]) -> None:
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise ValueError(f"its weights have NaN or infinity in {name}")


class SizedFor(TorchFunctionMode):
    """Within it, build the network that a file describes. One far larger than these weights is stopped early."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        super().__init__()
        held = sum(max(value.numel(), LEAST_NUMBERS) for value in weights.values() if isinstance(value, Tensor))
        self._left = MOST_GROWTH * held + SPARE_NUMBERS

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _FACTORIES and args:
            # Each counts for at least some, or a description could ask for small layers without end.
            self._left -= max(math.prod(args[0] if isinstance(args[0], tuple | list) else args), LEAST_NUMBERS)
            if self._left < 0:
                raise ValueError("it describes a far larger network than it has weights for")
        return func(*args, **kwargs or {})
