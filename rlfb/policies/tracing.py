"""Replaying a function of tensors without Python or autograd in between.

With small networks those two take most of the time. The record runs the same kernels in the same order, so the
numbers are identical. `torch.compile` is a fifth faster still, but needs a C++ compiler and 13 seconds to start.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

CALLS_BEFORE_RECORDING = 100
"""Recording takes about as long as a few hundred calls save, so rare shapes are never recorded."""


class Traced:
    """`function` may read `module`'s weights and take gradients, but must depend on nothing else that changes.

    If it turns its arguments into Python numbers, `variant(*arguments)` must differ wherever those do.
    """

    def __init__(
        self,
        function: Callable[..., tuple[Tensor, ...]],
        module: nn.Module,
        variant: Callable[..., Hashable] | None = None,
    ) -> None:
        self._function, self._variant, self._weights = function, variant, (*module.parameters(), *module.buffers())
        # oneDNN's LSTM keeps what its backward kernel needs only in grad mode, so autograd is kept out by detaching.
        self._has_lstm = any(isinstance(part, nn.LSTM) for part in module.modules())
        self._detached = [weight.detach() for weight in self._weights]
        self._calls: Counter[Hashable] = Counter()
        self._records: dict[Hashable, Any] = {}

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        case = self._variant and self._variant(*arguments), *(argument.shape for argument in arguments)
        if case not in self._records:
            self._calls[case] += 1
            if self._calls[case] <= CALLS_BEFORE_RECORDING:
                return self._function(*arguments)
            self._records[case] = self._record(arguments)
        with torch.set_grad_enabled(self._has_lstm), torch.jit.optimized_execution(False):
            return self._records[case](*self._inputs(arguments))

    def _inputs(self, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return *arguments, *(self._detached if self._has_lstm else self._weights)

    def _record(self, arguments: tuple[Tensor, ...]) -> Any:
        from torch.fx.experimental.proxy_tensor import make_fx

        # The weights are passed as inputs too, so that no value computed from them is kept as a constant.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            graph = make_fx(
                lambda *given: self._function(*given[: len(arguments)]),
                _error_on_data_dependent_ops=self._variant is None,
            )(*arguments, *self._weights)
            with torch.set_grad_enabled(self._has_lstm):
                return torch.jit.trace(graph, self._inputs(arguments), check_trace=False)
