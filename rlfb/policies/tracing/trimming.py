"""Making a record cheaper to replay, without changing a number."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rlfb.policies.tracing.recording import Call, aten, place, places

_TAKE_TENSORS_TOO = (aten.mul, aten.div, aten.rsub, aten.eq, aten.ge, aten.gt, aten.le, aten.lt)
_ELEMENT_BY_ELEMENT = (
    aten.clamp_min.default,
    aten.threshold_backward.default,
    aten.tanh.default,
    aten.tanh_backward.default,
)


def trimmed(calls: list[Call], outputs: list[Tensor]) -> list[Call]:
    return _sharing_memory([_plainer(call) for call in _needed(_without_constants(calls), outputs)], outputs)


def _without_constants(calls: list[Call]) -> list[Call]:
    """What is made from constants alone, and is never changed, is right already."""
    changed, constants, kept = set[int]().union(*map(Call.changed, calls)), set[int](), []
    for call in calls:
        is_constant = call.is_constant or (places(call.arguments) <= constants and not call.is_random)
        if is_constant and call.results and not places(call.results) & changed:
            constants |= places(call.results)
        else:
            kept.append(call)
    return kept


def _needed(calls: list[Call], outputs: list[Tensor]) -> list[Call]:
    wanted, kept = places(outputs), []
    for call in reversed(calls):
        if call.is_random or not call.results or places(call.results) & wanted:
            wanted |= places(call.arguments)
            kept.append(call)
    return kept[::-1]


def _plainer(call: Call) -> Call:
    """As the kernel that torch would end up calling. It turns a number into a tensor at each call, which is slow."""
    kernel, arguments = call.kernel, dict(call.arguments)
    if kernel.overloadpacket in _TAKE_TENSORS_TOO and kernel is kernel.overloadpacket.Scalar:
        kernel = kernel.overloadpacket.Tensor
    if kernel is aten.rsub.Tensor:
        kernel, arguments["self"], arguments["other"] = aten.sub.Tensor, arguments["other"], arguments["self"]
    if kernel.overloadpacket in (aten.clone, aten._to_copy):
        kernel, arguments = aten.copy_.default, {"self": call.results[0], "src": arguments["self"]}
        return call._replace(kernel=kernel, arguments=arguments | {"non_blocking": False})
    if kernel is aten.relu.default:
        kernel, arguments["min"] = aten.clamp_min.default, 0
    for part in kernel._schema.arguments:
        if str(part.type) == "Tensor" and isinstance(number := arguments[part.name], int | float):
            other = next(value for value in arguments.values() if isinstance(value, Tensor))
            arguments[part.name] = torch.tensor(number, dtype=torch.result_type(other, number))
    return call._replace(kernel=kernel, arguments=arguments)


def _may_overwrite(call: Call) -> set[int]:
    """The arguments whose every number is read just before the result's is written, and never after."""
    if call.kernel not in _ELEMENT_BY_ELEMENT or (result := call.results[0]) is None:
        return set()
    tensors = [given for given in call.arguments.values() if isinstance(given, Tensor)]
    return places(tensors) - places([given for given in tensors if _layout(given) != _layout(result)])


def _layout(tensor: Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


def _sharing_memory(calls: list[Call], outputs: list[Tensor]) -> list[Call]:
    """A result goes where one of its size was last given up, since that memory is likely to be in the cache."""
    last_use = {spot: number for number, call in enumerate(calls) for spot in places([call.arguments, call.results])}
    kept, moved, free = places(outputs), dict[int, torch.UntypedStorage](), defaultdict(list)

    def at_new_place(tensor: Tensor) -> Tensor:
        if (storage := moved.get(place(tensor))) is None:
            return tensor
        return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

    def give_up(spots: set[int]) -> None:
        for storage in (moved[spot] for spot in spots):
            free[storage.device, storage.nbytes()].append(storage)

    for number, call in enumerate(calls):
        ending = {spot for spot in places([call.arguments, call.results]) if last_use[spot] == number}
        give_up(overwritten := ending & moved.keys() & _may_overwrite(call))
        for result in call.results:
            if result is not None and place(result) not in kept:
                own = result.untyped_storage()
                moved[place(result)] = (free[own.device, own.nbytes()] or [own]).pop()
        give_up(ending & moved.keys() - overwritten)
    return tree_map_only(Tensor, at_new_place, calls)
