"""pps-msdeim: PPS-MSDeim, for small defects on wind-turbine blades.

It is DEIM-N with MDSC for the HG blocks, PPSformer for the encoder's attention layer, and MFADPN for its neck, which
moves detection from strides 16 and 32 to 4, 8 and 16. Equation numbers are the paper's.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.models.deim_n import WIDTH, Activation, Anchors, DeimN, HybridEncoder
from flawlens.models.parts.conv import Conv
from flawlens.models.parts.dense_prediction import upsample2x
from flawlens.models.parts.hybrid_encoder import Aifi, conv_bn, separable_downsample
from flawlens.models.parts.timm_backbones import HGNET_WIDTHS
from flawlens.models.parts.transformer import EncoderLayer, SelfAttention, sinusoids, to_map, to_tokens

STEP = 3  # S of Eq. 7, in cells. A patch is two steps long
SAMPLING_FACTOR = 5  # Informer's: this many queries attend for each unit of ln(patches)
NARROW = 64  # each level's share of MSFAM, and the width of the work at stride 4

Aggregation = Literal["msfam", "undilated", "conv"]
Patches = Literal["univariate", "mixed"]


class Mdsc(nn.Module):
    """A bottleneck, then separable convolutions of three sizes and a pooling side by side (Section 3.1).

    An `inverted` separable convolution has its pointwise part before its depthwise part (Section 2.2).
    """

    def __init__(self, inputs: int, outputs: int, inverted: bool = True) -> None:
        super().__init__()
        hidden, self.residual = outputs // 4, inputs == outputs
        self.bottleneck = conv_bn(inputs, hidden)
        self.scales = nn.ModuleList(
            nn.Sequential(conv_bn(hidden, hidden), Conv(hidden, hidden, kernel, groups=hidden, activation=nn.ReLU))
            if inverted
            else nn.Sequential(conv_bn(hidden, hidden, kernel, groups=hidden), Conv(hidden, hidden, activation=nn.ReLU))
            for kernel in (3, 5, 7)
        )
        self.merge = Conv(outputs, outputs, activation=nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.bottleneck(x)
        branches = [*(scale(narrow) for scale in self.scales), functional.max_pool2d(narrow, 3, 1, 1)]
        merged = self.merge(torch.cat(branches, dim=1))
        return x + merged if self.residual else merged


class ProbSparseAttention(SelfAttention):
    """Only the queries whose scores are most peaked attend (Eqs. 10, 11). The others get the mean of the values."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None) -> Tensor:
        count, depth = int(query.shape[2]), int(query.shape[3])
        scores = (query @ key.transpose(2, 3)).float() / math.sqrt(depth)
        peak = scores.amax(dim=3, keepdim=True) - scores.mean(dim=3, keepdim=True)
        active = min(count, max(1, math.ceil(SAMPLING_FACTOR * math.log(count))))
        chosen = peak >= peak.topk(active, dim=2).values[:, :, -1:]
        return (scores * chosen).softmax(dim=3).to(value.dtype) @ value  # a row of zeros gives even weights


class DepthwiseLinear(nn.Module):
    """A linear layer for each of `width` channels alone: from [B, N, inputs * width] to [B, N, outputs * width]."""

    def __init__(self, width: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.width, self.inputs = width, inputs
        self.weight = nn.Parameter(torch.empty(inputs, outputs, width).uniform_(-1, 1) / math.sqrt(inputs))

    def forward(self, x: Tensor) -> Tensor:
        return (x.reshape(-1, int(x.shape[1]), self.inputs, 1, self.width) * self.weight).sum(dim=2).flatten(2)


class PpsFormer(nn.Module):
    """Attention among overlapping patches of a map's cells, whose result is added back to those cells.

    Of "univariate" `patches`, each channel is embedded alone. Of "mixed" ones, all are embedded together.
    """

    def __init__(self, width: int, patches: Patches = "univariate") -> None:
        super().__init__()
        self.width, mixed = width, patches == "mixed"
        self.embed = nn.Linear(2 * STEP * width, width) if mixed else DepthwiseLinear(width, 2 * STEP, 1)
        self.layer = EncoderLayer(ProbSparseAttention(width))
        self.spread = nn.Linear(width, 2 * STEP * width) if mixed else DepthwiseLinear(width, 1, 2 * STEP)

    def forward(self, level: Tensor) -> Tensor:
        cells = to_tokens(level)
        tokens = self.embed(patches_of(cells))
        count = int(tokens.shape[1])
        positions = sinusoids(torch.arange(count, device=level.device)[:, None], self.width)
        first, second = self.spread(self.layer(tokens, positions)).split(STEP * self.width, dim=2)
        steps = functional.pad(first, (0, 0, 0, 1)) + functional.pad(second, (0, 0, 1, 0))
        return level + to_map(steps.reshape(-1, (count + 1) * STEP, self.width)[:, : int(cells.shape[1])], level)


def patches_of(cells: Tensor) -> Tensor:
    """Eqs. 7 and 8: cells [B, L, C], the last repeated for a step, as patches [B, N, 2 * STEP * C]."""
    length = int(cells.shape[1])
    starts = STEP * torch.arange(length // STEP, device=cells.device)
    return cells[:, (starts[:, None] + torch.arange(2 * STEP, device=cells.device)).clamp(max=length - 1)].flatten(2)


class Msfam(nn.Module):
    """Eqs. 2 to 6, on the concatenated levels."""

    def __init__(self, width: int, dilations: Sequence[int] = (1, 3, 5)) -> None:
        super().__init__()
        self.contexts = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=each, dilation=each, groups=width, bias=False) for each in dilations
        )
        across = torch.outer(torch.tensor([1.0, 2, 1]), torch.tensor([-1.0, 0, 1])) / 8  # a slope of 1 gives 1
        self.sobel: Tensor
        self.register_buffer("sobel", (across + across.T).repeat(width, 1, 1, 1), persistent=False)
        self.mix = Conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        edges = functional.conv2d(x, self.sobel, padding=1, groups=len(self.sobel))
        return self.mix(sum((context(x) for context in self.contexts), x + edges)) + x


class Mfadpn(HybridEncoder):
    """P5 merges into P4. P2, P3 and P4 are aggregated at stride 8, and the result diffuses back to all three."""

    levels = 3

    def __init__(self, attention: nn.Module, aggregation: Aggregation) -> None:
        super().__init__(attention)
        width = 3 * NARROW
        self.from2, self.from3, self.from4 = (
            Conv(HGNET_WIDTHS[0], NARROW, 3, 2),
            Conv(HGNET_WIDTHS[1], NARROW),
            Conv(WIDTH, NARROW),
        )
        dilations = (1, 3, 5) if aggregation == "msfam" else (1, 1, 1)
        self.aggregate = Conv(width, width, 3) if aggregation == "conv" else Msfam(width, dilations)
        self.to2, self.to3, self.shrink = Conv(width, NARROW), Conv(width, WIDTH), separable_downsample(width, WIDTH)
        self.fuse2 = nn.Sequential(conv_bn(NARROW, NARROW, 3, groups=NARROW), Conv(NARROW, WIDTH))

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        p4, _ = self.top_down_path(levels)
        gathered = [self.from2(levels[0]), self.from3(levels[1]), upsample2x(self.from4(p4))]
        whole = self.aggregate(torch.cat(gathered, dim=1))  # Eq. 1
        p2 = self.fuse2(levels[0] + upsample2x(self.to2(whole)))
        return [p2, self.to3(whole), self.bottom_up(self.shrink(whole), p4)]


class PpsMsDeim(DeimN):
    """The options switch the paper's parts; see docs/papers/pps-msdeim.md."""

    def __init__(
        self,
        classes: int,
        *,
        mdsc: bool = True,
        ppsformer: bool = True,
        mfadpn: bool = True,
        aggregation: Aggregation = "msfam",
        inverted: bool = True,
        patches: Patches = "univariate",
        activation: Activation = "silu",
        anchors: Anchors = "data",
        nms: bool = True,
    ) -> None:
        encoder = partial(Mfadpn, aggregation=aggregation) if mfadpn else HybridEncoder
        block = partial(Mdsc, inverted=inverted) if mdsc else None
        attention = partial(PpsFormer, patches=patches) if ppsformer else Aifi
        super().__init__(classes, block, attention, encoder, activation=activation, anchors=anchors, nms=nms)
