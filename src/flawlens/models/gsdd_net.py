"""gsdd-net: "GSDD-net: an efficient feature extraction method for gear-surface defects in complex industrial
environments".

It is YOLO11n with ADown for five strided convolutions, CSP-EDLAN for every C3k2, token statistics for C2PSA's
attention, and scores corrected by the sharpness of the box (LQEHead). Equation numbers are the paper's.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from flawlens.models.parts.conv import Conv
from flawlens.models.parts.conv_rewrites import LANES, conv_from, full_kernel
from flawlens.models.parts.dense_prediction import shape_proxy
from flawlens.models.parts.yolo_head import BINS, Head, Level
from flawlens.models.yolo11n import Parts, Yolo11n

DUAL_GROUPS = 4
STATISTICS = 20  # for each of four edges, its four largest probabilities and their mean


class ADown(nn.Module):
    """Smooths a map. Half of its channels are then halved by a convolution, and half by a maximum (Eqs. 1 to 4)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.half_width, self.negated = inputs // 2, False
        self.strided, self.pooled = Conv(inputs // 2, outputs // 2, 3, 2), Conv(inputs // 2, outputs // 2)

    def forward(self, x: Tensor) -> Tensor:
        first, second = functional.avg_pool2d(x, 2, 1).split(self.half_width, dim=1)
        maxima = functional.max_pool2d(second, 3, 2, 1)
        return torch.cat([self.strided(first), self.pooled(-maxima if self.negated else maxima)], dim=1)

    def fold(self) -> None:
        # The two minus signs cancel. They keep ONNX Runtime from pooling in INT8, which is several times slower.
        self.pooled.conv.weight, self.negated = nn.Parameter(-self.pooled.conv.weight), not self.negated


class DualConv(Conv):
    """The sum of a grouped 3x3 convolution and a full 1x1 one (Eq. 11), then BatchNorm and SiLU."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, groups=DUAL_GROUPS)
        self.pointwise = nn.Conv2d(width, width, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(self.conv(x) + self.pointwise(x)))

    def fold(self) -> None:
        # Narrow groups are merged. A single dense 3x3 convolution would be slower than the two.
        groups = min(DUAL_GROUPS, self.conv.in_channels // LANES)
        if isinstance(self.norm, nn.BatchNorm2d):
            self.pointwise = conv_from(fuse_conv_bn_eval(self.pointwise, self.norm).weight, None)
        super().fold()
        self.conv = conv_from(full_kernel(self.conv, groups), self.conv.bias, groups)


class CspEdlan(nn.Module):
    """Eqs. 5 to 10. It has one form, so it ignores the `hidden` and `deep` of the C3k2 that it replaces."""

    def __init__(self, inputs: int, outputs: int, hidden: int = 0, deep: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.enter, self.bypass = Conv(inputs, half), Conv(inputs, half)
        self.first, self.second = DualConv(half), DualConv(half)
        self.mix = Conv(3 * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        first = self.first(self.enter(x))
        return self.mix(torch.cat([self.bypass(x), first, self.second(first)], dim=1))


class TokenStatistics(nn.Module):
    """The attention of the Token Statistics Transformer (Wu et al., arXiv 2412.17810), linear in the cells.

    Each cell is shared out among the heads. A head damps each of its channels by that channel's mean square.
    """

    def __init__(self, width: int, heads: int = 2) -> None:
        super().__init__()
        self.enter, self.project = nn.Conv2d(width, width, 1, bias=False), nn.Conv2d(width, width, 1)
        self.temperature = nn.Parameter(torch.ones(heads))
        self.width, self.heads = width, heads

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = shape_proxy(x).shape[2:]
        # Add nodes may be quantised, which these statistics would not survive: hence `clamp` and `-1 - moments`.
        tokens = self.enter(x).float().reshape(-1, self.heads, self.width // self.heads, rows * columns)
        squares = tokens * tokens
        energy = (squares / squares.sum(dim=3, keepdim=True).clamp(min=1e-12)).sum(dim=2, keepdim=True)
        shares = (energy * self.temperature.view(-1, 1, 1)).softmax(dim=1)  # [B, heads, 1, N]
        moments = (squares * shares).sum(dim=3, keepdim=True) / shares.sum(dim=3, keepdim=True).clamp(min=1e-8)
        return self.project((tokens * shares / (-1 - moments)).reshape(-1, self.width, rows, columns).to(x.dtype))


def four_largest(values: Tensor) -> Tensor:
    """The four largest [B, 4, N] of [B, 16, N], in falling order. Once exported, this is quicker than `topk`."""
    ranks = _compared(list(values.split(4, dim=1)), [(0, 1), (2, 3), (0, 2), (1, 3), (1, 2)])  # four sorted lists
    for lists in (2, 1):
        # Of two sorted lists, one reversed, the larger of each pair are the four largest. Four steps sort those.
        left, right = zip(*(rank.split(lists, dim=1) for rank in ranks), strict=True)
        larger = [torch.maximum(a, b) for a, b in zip(left, reversed(right), strict=True)]
        ranks = _compared(larger, [(0, 2), (1, 3), (0, 1), (2, 3)])
    return torch.cat(ranks, dim=1)


def _compared(rows: list[Tensor], pairs: list[tuple[int, int]]) -> list[Tensor]:
    for high, low in pairs:
        rows[high], rows[low] = torch.maximum(rows[high], rows[low]), torch.minimum(rows[high], rows[low])
    return rows


class QualityHead(Head):
    """LQEHead: adds to every class's logit a correction read from how peaked the edges are (Eqs. 16 to 18)."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__(inputs, classes)
        last = nn.Linear(64, 1)
        nn.init.normal_(last.weight, std=0.01)  # the scores start near those of the plain head
        nn.init.zeros_(last.bias)
        self.quality = nn.Sequential(nn.Linear(STATISTICS, 64), nn.ReLU(), last)

    def forward(self, x: Tensor) -> Level:
        level = super().forward(x)
        cells = level.bins.shape[1]
        with torch.autocast(x.device.type, enabled=False):
            edges = level.probabilities.reshape(-1, 4 * cells, BINS).transpose(1, 2).contiguous()  # [B, bins, N * 4]
            top = four_largest(edges)
            statistics = torch.cat([top, top.mean(dim=1, keepdim=True)], dim=1)
            statistics = statistics.transpose(1, 2).reshape(-1, cells, STATISTICS)
            return replace(level, logits=level.logits + self.quality(statistics))


class GsddNet(Yolo11n):
    """The options switch the paper's parts; see docs/papers/gsdd-net.md."""

    def __init__(
        self, classes: int, *, adown: bool = True, csp_edlan: bool = True, c2tssa: bool = True, lqe: bool = True
    ) -> None:
        parts = Parts()
        if adown:
            parts = replace(parts, backbone_down=ADown, neck_down=ADown)
        if csp_edlan:
            parts = replace(parts, stage=CspEdlan)
        if c2tssa:
            parts = replace(parts, attention=TokenStatistics)
        if lqe:
            parts = replace(parts, head=QualityHead)
        super().__init__(classes, parts)
