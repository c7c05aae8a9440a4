"""ed-net: ED Net, which classifies 56x56 grey patches of a wind-turbine blade into normal and the kinds of damage.

A stem, then groups of an EAC block, a DPCI_SE block and a 1x1 convolution, then two dense layers. Equation numbers are
the paper's.
"""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from flawlens.core.boxes import PATCH_SIDE
from flawlens.models.parts.conv_rewrites import conv_from, sum_convs
from flawlens.models.parts.patch_classifier import PatchNetwork
from flawlens.models.parts.se_cbam import ChannelAttention, SqueezeExcite

STEM, WIDEST, HIDDEN = 64, 256, 128
REDUCTION = 16

Activation = Callable[[], nn.Module]
Attention = Literal["dpci-se", "se", "cam"]


def _conv(inputs: int, outputs: int, kernel: int, activation: Activation) -> nn.Sequential:
    """With PyTorch's own BatchNorm settings. The detectors' settle too slowly for a few hundred patches."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class Branch(nn.Module):
    """One of EAC's branches: a 1x1 convolution if `enhanced`, one with this `kernel`, and BatchNorm."""

    def __init__(self, width: int, kernel: tuple[int, int], enhanced: bool) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 1, bias=False) if enhanced else None
        self.conv = nn.Conv2d(width, width, kernel, padding=(kernel[0] // 2, kernel[1] // 2), bias=False)
        self.norm = nn.BatchNorm2d(width)

    def kernel(self) -> Tensor:
        """Nothing lies between the two convolutions, so they are applied as one."""
        with torch.autocast(self.conv.weight.device.type, enabled=False):
            if self.mix is None:
                return self.conv.weight
            return torch.einsum("omyx,mi->oiyx", self.conv.weight, self.mix.weight[..., 0, 0])

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(functional.conv2d(x, self.kernel(), padding=self.conv.padding))

    def as_conv(self) -> nn.Conv2d:
        """The whole branch as one convolution, in evaluation mode."""
        return fuse_conv_bn_eval(conv_from(self.kernel(), None).eval(), self.norm)


class Eac(nn.Module):
    """A square kernel and the two bars of its skeleton, with a shortcut. Without `enhanced` it is ACNet's block.

    If `nonlinear`, the `activation` also follows each branch's 1x1 convolution, and the branches cannot be folded.
    """

    def __init__(self, width: int, enhanced: bool, activation: Activation, nonlinear: bool = False) -> None:
        super().__init__()
        self.nonlinear = nonlinear
        self.branches = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 1, bias=False), activation(), Branch(width, kernel, enhanced=False))
            if nonlinear
            else Branch(width, kernel, enhanced)
            for kernel in ((3, 3), (1, 3), (3, 1))
        )
        self.act = activation()

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (branch(x) for branch in self.branches)
        return x + self.act(sum(others, first))

    def fold(self) -> None:  # Eq. 4
        if not self.nonlinear:
            convs = [each.as_conv() for each in self.branches if isinstance(each, Branch)]
            self.branches = nn.ModuleList([sum_convs(convs)])


class Pooling(nn.Module):
    """Halves a map and weighs its channels. DPCI_SE keeps both the means and the maxima (Eqs. 5 to 8)."""

    def __init__(self, width: int, attention: Attention, activation: Activation, window: int = 2) -> None:
        super().__init__()
        self.window = window
        self.keeps_means = attention == "dpci-se"
        self.outputs = width * (2 if self.keeps_means else 1)
        self.gate = (ChannelAttention if attention == "cam" else SqueezeExcite)(self.outputs, REDUCTION)
        if self.keeps_means:
            self.gate.mlp[1] = activation()

    def forward(self, x: Tensor) -> Tensor:
        pooled = functional.max_pool2d(x, self.window, ceil_mode=True)
        if self.keeps_means:
            pooled = torch.cat([functional.avg_pool2d(x, self.window, ceil_mode=True), pooled], dim=1)
        return pooled * self.gate(pooled)


class EdNet(PatchNetwork):
    """The options are the rows of the paper's tables; see docs/papers/ed-net.md."""

    def __init__(
        self,
        classes: int,
        *,
        depth: Literal[2, 3, 4, 5, 6, 7] = 3,
        block: Literal["eac", "ac", "eac-nonlinear"] = "eac",
        attention: Attention = "dpci-se",
        activation: Literal["gelu", "relu"] = "gelu",
    ) -> None:
        super().__init__(classes, HIDDEN)
        act = nn.GELU if activation == "gelu" else nn.ReLU
        self.stem = _conv(1, STEM, 3, act)
        self.groups = nn.ModuleList()
        width, side = STEM, PATCH_SIDE
        for _ in range(depth):
            # The seventh group has a map of one cell, and OpenVINO refuses a window larger than that.
            pooling, outputs = Pooling(width, attention, act, min(2, side)), min(2 * width, WIDEST)
            narrow = _conv(pooling.outputs, outputs, 1, act)
            eac = Eac(width, block != "ac", act, nonlinear=block == "eac-nonlinear")
            self.groups.append(nn.Sequential(eac, pooling, narrow))
            width, side = outputs, math.ceil(side / 2)
        self.dense = nn.Sequential(nn.Flatten(), nn.Linear(width * side**2, HIDDEN), act())

    def extract_features(self, grey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        levels = [self.stem(grey)]
        for group in self.groups:
            levels.append(group(levels[-1]))
        return levels[1], levels[-1], self.dense(levels[-1])
