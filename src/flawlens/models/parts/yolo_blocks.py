"""YOLO11's blocks. Each splits its channels, works on one part, and mixes the parts again."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.models.parts.conv import Conv
from flawlens.models.parts.dense_prediction import shape_proxy


class Residual(nn.Sequential):
    """Layers with a shortcut around them."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def bottleneck(width: int, hidden: int) -> nn.Module:
    """Two 3x3 convolutions, from `width` to `hidden` channels and back, with a shortcut."""
    return Residual(Conv(width, hidden, 3), Conv(hidden, width, 3))


class C3(nn.Module):
    """Two projections to half the output's width. One passes through `inner`."""

    def __init__(self, inputs: int, outputs: int, inner: nn.Module) -> None:
        super().__init__()
        self.enter, self.bypass = Conv(inputs, outputs // 2), Conv(inputs, outputs // 2)
        self.inner = inner
        self.mix = Conv(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(torch.cat([self.inner(self.enter(x)), self.bypass(x)], dim=1))


class C2f(nn.Module):
    """Two projections to `hidden` channels. Both are mixed with what `inner` makes of one."""

    def __init__(self, inputs: int, outputs: int, hidden: int, inner: nn.Module) -> None:
        super().__init__()
        self.enter, self.bypass = Conv(inputs, hidden), Conv(inputs, hidden)
        self.inner = inner
        self.mix = Conv(3 * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        entered = self.enter(x)
        return self.mix(torch.cat([self.bypass(x), entered, self.inner(entered)], dim=1))


def c3k2(inputs: int, outputs: int, hidden: int, deep: bool) -> nn.Module:
    """A C2f around one bottleneck or, if `deep`, around a C3 of two (which YOLO11 calls C3k)."""
    half = hidden // 2
    if deep:
        pair = nn.Sequential(bottleneck(half, half), bottleneck(half, half))
        return C2f(inputs, outputs, hidden, C3(hidden, hidden, pair))
    return C2f(inputs, outputs, hidden, bottleneck(hidden, half))


class SPPF(nn.Module):
    """Fast spatial pyramid pooling: the maxima over windows of 1, 5, 9 and 13 cells."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.mix = Conv(width, width // 2), Conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.enter(x)]
        for _ in range(3):
            maps.append(functional.max_pool2d(maps[-1], 5, 1, 2))
        return self.mix(torch.cat(maps, dim=1))


class AttentionStage(C3):
    """The shell of C2PSA: half of the channels pass through `attention` and a feed-forward layer."""

    def __init__(self, width: int, attention: nn.Module) -> None:
        feed_forward = Residual(Conv(width // 2, width), Conv(width, width // 2, activation=nn.Identity))
        super().__init__(width, width, nn.Sequential(Residual(attention), feed_forward))


class SelfAttention(nn.Module):
    """C2PSA's attention of every cell to every other. Keys are half as wide as values."""

    def __init__(self, width: int, heads: int = 2) -> None:
        super().__init__()
        key_width = width // heads // 2
        self.heads, self.head_widths, self.scale = heads, (key_width, key_width, 2 * key_width), key_width**-0.5
        self.query, self.key = (Conv(width, width // 2, activation=nn.Identity) for _ in range(2))
        self.value = Conv(width, width, activation=nn.Identity)
        self.position = Conv(width, width, 3, groups=width, activation=nn.Identity)
        self.project = Conv(width, width, activation=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        values, (rows, columns) = self.value(x), shape_proxy(x).shape[2:]
        query, key, value = (  # [B, heads, channels, cells]
            each.reshape(-1, self.heads, width, rows * columns)
            for each, width in zip((self.query(x), self.key(x), values), self.head_widths, strict=True)
        )
        weights = ((query * self.scale).transpose(2, 3) @ key).softmax(dim=3)
        attended = (value @ weights.transpose(2, 3)).reshape(-1, self.project.conv.in_channels, rows, columns)
        return self.project(self.position(values) + attended)
