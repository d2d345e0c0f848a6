"""Linear layers with few inputs, whose gradients are up to five times as quick if the weights lie input by input."""

from torch import Tensor, nn

MOST_INPUTS = 32


class NarrowLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight.T.contiguous().T, self.bias)


def quicken_narrow_layers(network: nn.Module) -> None:
    """In place. Its parameters, and so its files, stay as they are."""
    for layer in network.modules():
        if type(layer) is nn.Linear and layer.in_features <= min(MOST_INPUTS, layer.out_features // 2):
            layer.__class__ = NarrowLinear
