"""Giving a trained network new first weights."""

from torch import nn


def reinitialize(*networks: nn.Module) -> None:
    """In place, so that optimisers and traced functions follow."""
    for layer in nn.ModuleList(networks).modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.reset_parameters()
