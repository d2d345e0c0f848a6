"""Linear layers that are quicker than torch's for some shapes."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

MOST_NARROW_INPUTS, LEAST_WIDE_SIDE = 32, 64
LEAST_WIDE_PRODUCTS = 2**22
"""A call of oneDNN costs about as much as it saves on half as many."""
LEAST_WIDE_ROWS = 16


class NarrowLinear(nn.Linear):
    """With few inputs, gradients are up to five times as quick if the weights lie input by input."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight.T.contiguous().T, self.bias)


class _OneDNNProduct(torch.autograd.Function):
    """x @ weight.T + bias, for matrices."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = context.saved_tensors, context.needs_input_grad
        return (
            _OneDNNProduct.apply(gradient, weight.T, None) if for_x else None,
            _OneDNNProduct.apply(gradient.T, x.T, None) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


class WideLinear(nn.Linear):
    """Large products go through oneDNN."""

    def forward(self, x: Tensor) -> Tensor:
        n_rows = x.numel() // self.in_features
        is_large = n_rows >= LEAST_WIDE_ROWS and n_rows * self.weight.numel() >= LEAST_WIDE_PRODUCTS
        if not (is_large and x.is_cpu and x.dtype == torch.float32):
            return super().forward(x)
        return _OneDNNProduct.apply(x.reshape(n_rows, -1), self.weight, self.bias).view(*x.shape[:-1], -1)


@cache
def onednn_is_quicker() -> bool:
    """Torch multiplies with MKL, which on AMD's processors leaves AVX-512 unused and so takes twice as long."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return "AMD" in capabilities.get("cpu_name", "") and has_avx512 and torch.backends.mkldnn.is_available()


def quicken_linear_layers(network: nn.Module) -> None:
    """In place. Its parameters, and so its files, stay as they are."""
    for layer in network.modules():
        if type(layer) is not nn.Linear:
            continue
        if layer.in_features <= min(MOST_NARROW_INPUTS, layer.out_features // 2):
            layer.__class__ = NarrowLinear
        elif min(layer.weight.shape) >= LEAST_WIDE_SIDE and onednn_is_quicker():
            layer.__class__ = WideLinear
