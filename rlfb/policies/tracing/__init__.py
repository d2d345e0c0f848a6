"""Replaying a function of tensors without Python, autograd or allocation in between.

With small networks those take most of the time. A record runs the same kernels in the same order, so the numbers are
identical. Unlike `torch.compile`, it needs no C++ compiler and is made in a fraction of a second.
All use of torch's dispatcher and of TorchScript is in this package.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from rlfb.data.spaces import map_obs
from rlfb.policies.tracing.recording import Recording
from rlfb.policies.tracing.script import Script
from rlfb.policies.tracing.trimming import trimmed

CALLS_BEFORE_RECORDING = 20
"""Recording takes about as long as a few dozen calls save, so rare shapes are never recorded."""

Replay = Callable[..., tuple[Tensor, ...]]


class Traced:
    """`function` may take gradients, draw from torch's generator, and read and change tensors that stay in place.

    It must depend on nothing else that changes. Its arguments are tensors, or dicts of them, which it must
    leave as they are. There is a record for each set of shapes and of keyword options. If it turns tensors
    into Python numbers, `variant(*arguments)` must differ wherever those do.
    """

    def __init__(self, function: Replay, variant: Callable[..., Hashable] | None = None) -> None:
        self._function, self._variant = function, variant
        self._calls: Counter[Hashable] = Counter()
        self._records: dict[Hashable, Replay] = {}

    def __call__(self, *arguments: Any, **options: Any) -> tuple[Tensor, ...]:
        tensors = _flat(arguments)
        case = self._variant and self._variant(*arguments), *options.items(), *[tensor.shape for tensor in tensors]
        if replay := self._records.get(case):
            return replay(*tensors)
        self._calls[case] += 1
        if self._calls[case] <= CALLS_BEFORE_RECORDING:
            return self._function(*arguments, **options)
        copies = [map_obs(torch.clone, argument) for argument in arguments]
        with Recording() as recording:
            outputs = [tensor.detach() for tensor in self._function(*copies, **options)]
        replay = Script(trimmed(recording.calls, outputs), _flat(copies), outputs)
        self._records[case] = _as_cuda_graph(replay, tensors) if tensors[0].is_cuda else replay
        return tuple(tensor.clone() for tensor in outputs)


def _flat(arguments: Sequence[Any]) -> list[Tensor]:
    tensors = []
    for given in arguments:
        tensors += [given[key] for key in sorted(given)] if isinstance(given, dict) else [given]
    return tensors


def _as_cuda_graph(replay: Replay, inputs: list[Tensor]) -> Replay:
    """Capturing runs nothing. The GPU then gets all the kernels in one launch."""
    graph, given = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
    try:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            outputs = replay(*given)
    except RuntimeError:  # a kernel that waits for the GPU cannot be captured
        return replay

    def launch(*arguments: Tensor, _keeps_buffers: Replay = replay) -> tuple[Tensor, ...]:
        torch._foreach_copy_(given, arguments)
        graph.replay()
        return tuple(tensor.clone() for tensor in outputs)

    return launch
