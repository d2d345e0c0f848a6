"""Replaying a function of tensors without Python or autograd in between.

With small networks those two take most of the time. The record runs the same kernels in the same order, so the
numbers are identical. `torch.compile` is a fifth faster still, but needs a C++ compiler and 13 seconds to start.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

CALLS_BEFORE_RECORDING = 100
"""Recording takes about as long as a few hundred calls save, so rare shapes are never recorded."""


class Traced:
    """`function` may read `module`'s weights and take gradients, but must depend on nothing else that changes."""

    def __init__(self, function: Callable[..., tuple[Tensor, ...]], module: nn.Module) -> None:
        self._function, self._weights = function, (*module.parameters(), *module.buffers())
        self._calls: Counter[tuple[torch.Size, ...]] = Counter()
        self._records: dict[tuple[torch.Size, ...], Any] = {}

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        shapes = tuple(argument.shape for argument in arguments)
        if shapes not in self._records:
            self._calls[shapes] += 1
            if self._calls[shapes] <= CALLS_BEFORE_RECORDING:
                return self._function(*arguments)
            self._records[shapes] = self._record(arguments)
        with torch.no_grad(), torch.jit.optimized_execution(False):
            return self._records[shapes](*arguments, *self._weights)

    def _record(self, arguments: tuple[Tensor, ...]) -> Any:
        from torch.fx.experimental.proxy_tensor import make_fx

        # The weights are passed as inputs too, so that no value computed from them is kept as a constant.
        inputs = (*arguments, *self._weights)
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            graph = make_fx(lambda *given: self._function(*given[: len(arguments)]))(*inputs)
            with torch.no_grad():
                return torch.jit.trace(graph, inputs, check_trace=False)
