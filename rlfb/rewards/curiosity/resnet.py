"""The published embedding network: a pre-activation ResNet-18."""

from typing import Any

from torch import Tensor, nn

KERAS_NORM: dict[str, Any] = {"momentum": 0.01, "eps": 1e-3}
WIDTHS = (64, 128, 256, 512)


def _norm(n_channels: int) -> nn.Module:
    return nn.BatchNorm2d(n_channels, **KERAS_NORM)


class _Block(nn.Module):
    def __init__(self, n_in: int, n_out: int, is_first: bool = False) -> None:
        super().__init__()
        stride = 1 if n_in == n_out else 2
        self.residual = nn.Sequential(
            *([] if is_first else [_norm(n_in), nn.ReLU()]),
            nn.Conv2d(n_in, n_out, 3, stride, padding=1),
            _norm(n_out),
            nn.ReLU(),
            nn.Conv2d(n_out, n_out, 3, padding=1),
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2d(n_in, n_out, 1, stride)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.shortcut(inputs) + self.residual(inputs)


def resnet18(n_channels: int) -> tuple[nn.Module, int]:
    """Up to the global average, and the size of that."""
    layers = [nn.Conv2d(n_channels, WIDTHS[0], 7, 2, padding=3), _norm(WIDTHS[0]), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for stage, width in enumerate(WIDTHS):
        layers += [_Block(WIDTHS[max(stage - 1, 0)], width, is_first=stage == 0), _Block(width, width)]
    return nn.Sequential(*layers, _norm(WIDTHS[-1]), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()), WIDTHS[-1]
