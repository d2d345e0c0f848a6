"""VPT's image encoder and transformer. Attribute names are those of OpenAI's weight files."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

DENSE_SIZE = 256
N_DISTANCE_BASES = 10


def _rescaled(layer: nn.Linear | nn.Conv2d, gain: float) -> nn.Linear | nn.Conv2d:
    """Give each output unit's weights the length `gain`, and no bias to start with."""
    if layer.weight.is_meta:  # sums on those import torch's compiler, which takes over a second
        return layer
    with torch.no_grad():
        layer.weight.copy_(gain * F.normalize(layer.weight.flatten(1)).view_as(layer.weight))
        if layer.bias is not None:
            layer.bias.zero_()
    return layer


class Unit(nn.Module):
    """Normalise the input, apply a layer, then ReLU."""

    def __init__(self, norm: nn.Module, layer: nn.Linear | nn.Conv2d, gain: float) -> None:
        super().__init__()
        self.norm, self.layer = norm, _rescaled(layer, gain)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(self.norm(x)).relu_()


def dense_unit(n_in: int, n_out: int, gain: float = 1) -> Unit:
    return Unit(nn.LayerNorm(n_in), nn.Linear(n_in, n_out, bias=False), gain)


def conv_unit(n_in: int, n_out: int, gain: float = 1, norm: bool = True) -> Unit:
    conv = nn.Conv2d(n_in, n_out, 3, padding=1, bias=not norm)
    return Unit(nn.GroupNorm(1, n_in) if norm else nn.Identity(), conv, gain)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv0, self.conv1 = (conv_unit(channels, channels, 1.5**0.25) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv1(self.conv0(x))


class Stack(nn.Module):
    def __init__(self, n_in: int, n_out: int, norm_input: bool) -> None:
        super().__init__()
        self.firstconv = conv_unit(n_in, n_out, norm=norm_input)
        self.n = nn.GroupNorm(1, n_out)
        self.blocks = nn.Sequential(ResidualBlock(n_out), ResidualBlock(n_out))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.n(F.max_pool2d(self.firstconv(x), 3, stride=2, padding=1)))


class ImpalaCNN(nn.Module):
    def __init__(self, size: tuple[int, int], channels: list[int]) -> None:
        super().__init__()
        self.stacks = nn.Sequential(*(Stack([3, *channels][i], n, i > 0) for i, n in enumerate(channels)))
        cells = math.prod(math.ceil(side / 2 ** len(channels)) for side in size)
        self.dense = dense_unit(channels[-1] * cells, DENSE_SIZE, 1.4)

    def forward(self, x: Tensor) -> Tensor:
        return self.dense(self.stacks(x).flatten(1))


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """[N, C, H, W] grey levels, squeezed as OpenCV's INTER_LINEAR does: no crop and no antialiasing."""
    return images if images.shape[-2:] == size else F.interpolate(images, size, mode="bilinear").round()


class ImageEncoder(nn.Module):
    """uint8 frames [N, H, W, 3] to embeddings [N, width]."""

    PIXELS_PER_PASS = 2**17
    """On a CPU, more than this at once leaves the cache and is slower."""

    def __init__(self, size: tuple[int, int], channels: list[int], width: int) -> None:
        super().__init__()
        self.size = (size[0], size[1])
        self.spec = {"size": list(size), "channels": channels, "width": width}
        self.cnn = ImpalaCNN(self.size, channels)
        self.linear = dense_unit(DENSE_SIZE, width)

    def forward(self, frames: Tensor) -> Tensor:
        per_pass = len(frames) if frames.is_cuda else self.PIXELS_PER_PASS // math.prod(self.size)
        # The permutation keeps the channels-last memory layout, in which convolutions are fastest.
        passes = frames.permute(0, 3, 1, 2).split(max(per_pass, 1))
        return self.linear(torch.cat([self.cnn(resize(part.float(), self.size) / 255) for part in passes]))


class Memory(NamedTuple):
    """The last M frames, oldest first: keys and values [batch, blocks, M, width], and which are real [batch, M]."""

    keys: Tensor
    values: Tensor
    valid: Tensor


class Attention(nn.Module):
    def __init__(self, width: int, n_heads: int, window: int, gain: float) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.q_layer = _rescaled(nn.Linear(width, width), 0.1)
        self.k_layer = _rescaled(nn.Linear(width, width, bias=False), 0.2)
        self.v_layer = _rescaled(nn.Linear(width, width, bias=False), gain**0.5)
        self.proj_layer = _rescaled(nn.Linear(width, width), gain**0.5)
        self.r_layer = _rescaled(nn.Linear(width, N_DISTANCE_BASES * n_heads), 0.1)
        self.b_nd = nn.Parameter(0.2 * torch.randn(N_DISTANCE_BASES, window))

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.n_heads, -1)).transpose(1, 2)

    def forward(self, u: Tensor, keys: Tensor, values: Tensor, distance: Tensor, visible: Tensor) -> tuple[Tensor, ...]:
        """u is [B, T, D], remembered keys and values [B, M, D], distance [T, M + T], visible [B, T, M + T]."""
        keys, values = torch.cat([keys, self.k_layer(u)], dim=1), torch.cat([values, self.v_layer(u)], dim=1)
        queries = self._heads(self.q_layer(u))
        by_distance = self._heads(self.r_layer(u)) @ self.b_nd
        bias = by_distance.gather(-1, distance.expand(*by_distance.shape[:2], -1, -1))
        # VPT divides by the head size, not by its square root, and leaves the distance term undivided.
        logits = queries @ self._heads(keys).transpose(-1, -2) / queries.shape[-1] + bias
        mixed = logits.masked_fill(~visible[:, None], -torch.inf).softmax(-1) @ self._heads(values)
        return self.proj_layer(mixed.transpose(1, 2).flatten(2)), keys, values


class Block(nn.Module):
    def __init__(self, width: int, n_heads: int, window: int, ratio: int, gain: float) -> None:
        super().__init__()
        self.pre_r_ln = nn.LayerNorm(width)
        self.r = nn.ModuleDict({"orc_block": Attention(width, n_heads, window, gain)})
        self.mlp0 = dense_unit(width, ratio * width)
        self.mlp1 = nn.ModuleDict({"layer": _rescaled(nn.Linear(ratio * width, width), gain)})

    def forward(self, x: Tensor, *context: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        u = self.pre_r_ln(x)
        attended, keys, values = self.r["orc_block"](u, *context)
        y = u + attended  # the skip connection starts after the norm
        return y + self.mlp1["layer"](self.mlp0(y)), keys, values


class Transformer(nn.Module):
    """Each frame attends to the last `window` frames of its episode, itself included."""

    def __init__(self, width: int, n_heads: int, n_blocks: int, window: int, ratio: int) -> None:
        super().__init__()
        self.window = window
        gain = (2 * n_blocks) ** -0.5
        self.blocks = nn.ModuleList(Block(width, n_heads, window, ratio, gain) for _ in range(n_blocks))

    def forward(self, x: Tensor, first: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        batch, steps, width = x.shape
        if memory is None:
            empty = x.new_zeros(batch, len(self.blocks), self.window, width)
            memory = Memory(empty, empty, first.new_zeros(batch, self.window))
        # Number the episodes within this chunk; remembered frames belong to episode 0, empty slots to none.
        episode = first.cumsum(1)
        key_episode = torch.cat([memory.valid.long() - 1, episode], dim=1)
        key_time = torch.arange(-self.window, steps, device=x.device)
        distance = key_time[self.window :, None] - key_time
        visible = (key_episode[:, None] == episode[:, :, None]) & (distance >= 0) & (distance < self.window)
        distance = distance.clamp(0, self.window - 1)

        kept = []
        for i, block in enumerate(self.blocks):
            x, keys, values = block(x, memory.keys[:, i], memory.values[:, i], distance, visible)
            kept.append((keys[:, steps:], values[:, steps:]))
        keys, values = (torch.stack(per_block, dim=1) for per_block in zip(*kept, strict=True))
        return x, Memory(keys, values, key_episode[:, steps:] == episode[:, -1:])
