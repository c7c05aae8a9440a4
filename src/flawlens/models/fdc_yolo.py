"""fdc-yolo: "FDC-YOLO: A Blur-Resilient Lightweight Network for Engine Blade Defect Detection".

It is YOLO11n with the picture's high frequencies added to the backbone (HFM), attention before each change of scale
in the neck (DSAS), and a branch in the head that tells defect from background (CDH). Equation numbers are the paper's.
"""

import math
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from flawlens.models.parts.conv import Conv
from flawlens.models.parts.conv_rewrites import by_blocks
from flawlens.models.parts.dense_prediction import upsample2x
from flawlens.models.parts.se_cbam import ChannelAttention, SpatialAttention, SqueezeExcite
from flawlens.models.parts.yolo_head import Head, Level, score_branch
from flawlens.models.yolo11n import EmptySlot, Parts, Yolo11n

# Frequencies are in cycles across the picture.
FREQUENCIES = 16  # those that the filter can remove: all below half of the shortest input side
LARGEST_RADIUS = 12.0  # at which the filter's edge still ends within them
EDGE = 0.5  # the softness of that edge. A hard one would give the radius no gradient
HFM_STRIDES = {"input": 1, "c2": 4, "c3": 8}


class HighPass(nn.Module):
    """HFEM: the magnitude [B, 1, H, W] of the grey picture without its frequencies inside a learnt radius (Eq. 5).

    Only a few frequencies are removed, so they are found by matrix products and subtracted. That needs no FFT.
    """

    distance: Tensor
    copies: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.radius = nn.Parameter(torch.tensor([5.0]))
        frequency = torch.arange(FREQUENCIES).repeat(2).float()  # of the cosines, and then of the sines
        copies = 1 + frequency.clamp(max=1)  # a wave stands for its positive and its negative frequency
        self.register_buffer("distance", frequency[:, None].hypot(frequency), persistent=False)
        self.register_buffer("copies", copies[:, None] * copies, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            grey = (images[:, 0] + images[:, 1] + images[:, 2]) / 3
            down, across = (_waves(side, grey.device) for side in grey.shape[1:])
            removed = ((self.radius.clamp(max=LARGEST_RADIUS) - self.distance) / EDGE).sigmoid()
            gain = removed * self.copies / (grey.shape[1] * grey.shape[2])
            low = down.T @ (down @ grey @ across.T * gain) @ across
            return (grey - low).abs()[:, None]


def _waves(length: int, device: torch.device) -> Tensor:
    """The cosines and then the sines, [2 * frequencies, length]."""
    frequency, places = (torch.arange(n, device=device, dtype=torch.float32) for n in (FREQUENCIES, length))
    angles = (2 * math.pi * frequency)[:, None] * (places / length)
    return torch.cat([angles.cos(), angles.sin()])


class Hfm(nn.Module):
    """Fuses the picture's high frequencies into a map of the given stride (Section 3.3)."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.high_pass = HighPass()
        self.align = nn.Sequential(nn.AvgPool2d(stride), Conv(1, width, 3))
        self.fuse = nn.Sequential(Conv(2 * width, 2 * width, 3, groups=2 * width), Conv(2 * width, width))
        self.mask: nn.Module = nn.Conv2d(width, 1, 3, padding=1)
        self.channel, self.spatial = ChannelAttention(width, 8), SpatialAttention(block=4)

    def forward(self, x: Tensor, images: Tensor) -> Tensor:
        fused = self.fuse(torch.cat([x, self.align(self.high_pass(images))], dim=1))  # Eq. 6
        x = x + fused * self.mask(fused).sigmoid()  # Eq. 7
        x = x * self.channel(x)  # Eq. 8
        return x * self.spatial(x)

    def fold(self) -> None:
        if isinstance(self.mask, nn.Conv2d):
            self.mask = by_blocks(self.mask, 4)


class Dsau(nn.Module):
    """Weights a deep map's channels by how it differs from a shallower one of the same shape (Eqs. 1 and 2)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.se = SqueezeExcite(width, 16)

    def forward(self, deep: Tensor, shallow: Tensor) -> Tensor:
        return deep * self.se(deep - shallow)


class Dsad(nn.Module):
    """Weights a shallow map's places by how it differs from the next deeper one (Eqs. 3 and 4)."""

    def __init__(self, width: int, deep_width: int) -> None:
        super().__init__()
        self.project, self.spatial = Conv(deep_width, width), SpatialAttention(block=2)

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        # Projecting before the doubling gives the same map for a quarter of the work.
        return shallow * self.spatial(shallow - upsample2x(self.project(deep)))


class DomainHead(Head):
    """CDH. Its branch only adds a term to the loss, so the exported model does without it."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__(inputs, classes)
        self.domain: nn.Module | None = score_branch(inputs, 1)

    def forward(self, x: Tensor) -> Level:
        level = super().forward(x)
        return level if self.domain is None else replace(level, domain=self.domain(x))

    def fold(self) -> None:
        self.domain = None


class FdcYolo(Yolo11n):
    """The options switch the paper's parts; see docs/papers/fdc-yolo.md."""

    def __init__(
        self,
        classes: int,
        *,
        hfm: bool = True,
        dsas: bool = True,
        cdh: bool = True,
        hfm_position: Literal["input", "c2", "c3"] = "c2",
    ) -> None:
        def detail(width: int, stride: int) -> nn.Module:
            return Hfm(width, stride) if stride == HFM_STRIDES[hfm_position] else EmptySlot()

        parts = Parts()
        if hfm:
            parts = replace(parts, detail=detail)
        if dsas:
            parts = replace(parts, before_up=Dsau, before_down=Dsad)
        if cdh:
            parts = replace(parts, head=DomainHead)
        super().__init__(classes, parts)
