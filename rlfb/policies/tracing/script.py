"""Joining recorded calls into one, for TorchScript's interpreter."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from rlfb.policies.tracing.recording import Call, aten

_TORCH: Any = torch._C
_MEMORY_FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last]


@cache
def _out_variant(kernel: Any) -> Any:
    """The same kernel with arguments for its results, unless that would only copy them there."""
    wanted = [(part.name, part.type) for part in kernel._schema.arguments]
    for name in kernel.overloadpacket.overloads():
        variant = getattr(kernel.overloadpacket, name)
        given = [(part.name, part.type) for part in variant._schema.arguments if not part.is_out]
        if given == wanted and variant._schema.is_mutable and torch.Tag.generated not in variant.tags:
            return variant
    return None


def _fills_its_memory(result: Tensor | None) -> bool:
    """Losses leave their mean where the terms were, and would resize a result that they are given."""
    return result is not None and result.nbytes == result.untyped_storage().nbytes()


class Script:
    """Copies its arguments into `inputs`, makes the calls, and returns copies of `outputs`."""

    def __init__(self, calls: list[Call], inputs: list[Tensor], outputs: list[Tensor]) -> None:
        graph = self._graph = _TORCH.Graph()
        # The tensors come in a list, since TorchScript would merge constants that are equal at first.
        self._tensors: list[Tensor] = []
        listed = graph.addInput().setType(_TORCH.ListType.ofTensors())
        self._unpacking = graph.insertNode(graph.create("prim::ListUnpack", [listed], 0))
        for tensor in inputs:
            self._copy(graph.addInput(), tensor)
        for call in calls:
            self._add_call(call)
        copies = [self._add(aten.clone.default, [tensor, None])[0] for tensor in outputs]
        together = graph.insertNode(graph.create("prim::TupleConstruct", copies, 1)).output()
        graph.registerOutput(together.setType(_TORCH.TupleType([copy.type() for copy in copies])))
        self._function, self._list = _TORCH._create_function_from_graph("run", graph), _TORCH.ScriptList(self._tensors)

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        # oneDNN's LSTM keeps what its backward kernel needs only in grad mode, so autograd is kept out another way.
        with torch.set_grad_enabled(True), _TORCH._AutoDispatchBelowADInplaceOrView():
            was_optimizing = _TORCH._get_graph_executor_optimize(False)
            try:
                return self._function(self._list, *arguments)
            finally:
                _TORCH._set_graph_executor_optimize(was_optimizing)

    def _add_call(self, call: Call) -> None:
        arguments = [call.arguments[part.name] for part in call.kernel._schema.arguments]
        if not call.results or call.kernel._schema.is_mutable:
            self._add(call.kernel, arguments)
            return
        variant = _out_variant(call.kernel) if all(map(_fills_its_memory, call.results)) else None
        if not (variant and self._add(variant, arguments + call.results, is_required=False)):
            for value, result in zip(self._add(call.kernel, arguments), call.results, strict=True):
                if result is not None:
                    self._copy(value, result)

    def _copy(self, value: Any, target: Tensor) -> None:
        self._add(aten.copy_.default, [target, value, False])

    def _add(self, kernel: Any, arguments: list[Any], is_required: bool = True) -> list[Any]:
        """TorchScript finds a kernel by the types of its arguments, and so can take it for another of that name."""
        schema = kernel._schema
        values = [self._value(given, part.type) for given, part in zip(arguments, schema.arguments, strict=True)]
        node = self._graph.insertNode(self._graph.create(schema.name, values, len(schema.returns)))
        if node.schema() == str(schema):
            return list(node.outputs())
        if is_required:
            raise RuntimeError(f"{schema} cannot be replayed.")
        node.destroy()
        return []

    def _value(self, given: Any, kind: Any) -> Any:
        if isinstance(given, _TORCH.Value):
            return given
        if isinstance(given, Tensor):
            self._tensors.append(given)
            return self._unpacking.addOutput()
        if isinstance(given, list):
            kind = kind.getElementType() if isinstance(kind, _TORCH.OptionalType) else kind
            items = [self._value(item, None) for item in given]
            return self._graph.insertNode(self._graph.create("prim::ListConstruct", items, 1)).output().setType(kind)
        return self._graph.insertConstant(_MEMORY_FORMATS.index(given) if given in _MEMORY_FORMATS else given)
