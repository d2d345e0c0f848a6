"""Noting the kernels that a function runs, each with the very tensors that it read and wrote.

A replay uses those same tensors, so views need not be made again.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_READ_NO_VALUES = (aten.lift_fresh, aten.new_zeros, aten.new_empty, aten.empty_like, aten.zeros_like, aten.ones_like)


def place(tensor: Tensor) -> int:
    """The same for all views of one block of memory."""
    return tensor.untyped_storage()._cdata


def places(tensors: Any) -> set[int]:
    return {place(leaf) for leaf in tree_leaves(tensors) if isinstance(leaf, Tensor)}


class Call(NamedTuple):
    kernel: Any
    arguments: dict[str, Any]
    results: list[Tensor | None]
    """The new tensors that it made, which a replay fills again."""
    is_constant: bool = False

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.kernel.tags

    def changed(self) -> set[int]:
        """The places that it changes, apart from its results."""
        return places([self.arguments[part.name] for part in self.kernel._schema.arguments if part.is_write])


class Recording(TorchDispatchMode):
    """Notes every kernel that runs inside it, those of backward passes included."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes over a second

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, schema = kernel(*args, **kwargs or {}), kernel._schema
        arguments = {part.name: part.default_value for part in schema.arguments}
        arguments |= dict(zip(arguments, args, strict=False)) | (kwargs or {})
        # Detached, they keep their memory and their present shapes.
        call = Call(kernel, *tree_map_only(Tensor, Tensor.detach, (arguments, tree_leaves(result))))
        if kernel.overloadpacket in _READ_NO_VALUES or not (places(arguments) or call.is_random):
            self.calls.append(Call(aten.clone.default, {"self": result.detach().clone()}, call.results, True))
        elif schema.is_mutable and torch.Tag.inplace_view not in kernel.tags:
            self.calls.append(call._replace(results=[]))
        elif places(result) - places(arguments):
            self.calls.append(call)
        return result
