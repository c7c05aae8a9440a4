"""The blocks of RT-DETR's hybrid encoder (arXiv 2304.08069), in the form that D-FINE-N gives them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.models.parts.conv import Conv
from flawlens.models.parts.conv_rewrites import sum_convs
from flawlens.models.parts.transformer import (
    EncoderLayer,
    SelfAttention,
    cell_coordinates,
    sinusoids,
    to_map,
    to_tokens,
)

EXPANSION, REPEATS = 0.34, 2


def conv_bn(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> Conv:
    """A `Conv` with no activation."""
    return Conv(inputs, outputs, kernel, stride, groups=groups, activation=nn.Identity)


def separable_downsample(inputs: int, outputs: int) -> nn.Sequential:
    """A 1x1 convolution from `inputs` to `outputs` channels, then a depthwise one of stride 2."""
    return nn.Sequential(conv_bn(inputs, outputs), conv_bn(outputs, outputs, 3, 2, groups=outputs))


class Aifi(nn.Module):
    """Attention among the cells of one map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.layer = width, EncoderLayer(SelfAttention(width))

    def forward(self, level: Tensor) -> Tensor:
        return to_map(self.layer(to_tokens(level), sinusoids(cell_coordinates(level), self.width)), level)


class RepConv(nn.Module):
    """A 3x3 and a 1x1 convolution side by side, which fold into one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList([conv_bn(width, width, 3), conv_bn(width, width)])

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (branch(x) for branch in self.branches)
        return functional.silu(sum(others, first))

    def fold(self) -> None:
        self.branches = nn.ModuleList([sum_convs([each for each in self.modules() if isinstance(each, nn.Conv2d)])])


class CspRep(nn.Module):
    """CSPRepLayer: RepConv blocks beside a bypass, from `inputs` to `width` channels."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.main = nn.Sequential(Conv(inputs, width), *(RepConv(width) for _ in range(REPEATS)))
        self.bypass = Conv(inputs, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.bypass(x)


class Fusion(nn.Module):
    """RepNCSPELAN4: two maps of one width and size become one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, hidden = width, int(EXPANSION * width // 2)
        self.enter = Conv(2 * width, 2 * width)
        self.first = nn.Sequential(CspRep(width, hidden), Conv(hidden, hidden, 3))
        self.second = nn.Sequential(CspRep(hidden, hidden), Conv(hidden, hidden, 3))
        self.mix = Conv(2 * width + 2 * hidden, width)

    def forward(self, arriving: Tensor, resident: Tensor) -> Tensor:
        both = self.enter(torch.cat([arriving, resident], dim=1))
        first = self.first(both[:, self.width :])
        return self.mix(torch.cat([both, first, self.second(first)], dim=1))
