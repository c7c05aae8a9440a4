"""dfeld-yolo: "DFELD-YOLO: A Decoupled Lightweight Detection Model for UAV-Based Wind Turbine Blade Damage Inspection".

It is YOLO11n with DFELDown for the backbone's strided convolutions, GhostSEC3 for every C3k2, and stripe attention
inside C2PSA. Equation numbers are the paper's.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from flawlens.models.parts.conv import Conv
from flawlens.models.parts.conv_rewrites import by_blocks, conv_from, full_kernel, on_blocks, pad_kernel, to_blocks
from flawlens.models.parts.dense_prediction import shape_proxy
from flawlens.models.parts.se_cbam import BottleneckMlp, ChannelAttention, SqueezeExcite, channel_summary
from flawlens.models.parts.yolo_blocks import C3, C2f
from flawlens.models.yolo11n import Parts, Yolo11n

Sampling = Literal["cw-spd", "spd", "strided"]
Compression = Literal["soft", "full", "none"]
GATE_GROUPS = 4


@dataclass(frozen=True)
class Gates:
    """Which of DFELDown's gates are present, in the order of the paper's numbers 1 to 5."""

    context: bool = True
    scale: bool = True
    fusion: bool = True
    sampling: bool = True
    confidence: bool = True


class Gate(nn.Module):
    """Multiplies a map by the sigmoid of what `logits` makes of it."""

    def __init__(self, logits: nn.Module) -> None:
        super().__init__()
        self.logits = logits

    def forward(self, x: Tensor) -> Tensor:
        return x * self.logits(x).sigmoid()


class LineAndLocal(nn.Module):
    """DALL's spatial weights [B, 1, H, W] from a map's summary [B, 2, H, W] (Eqs. 6 to 11)."""

    def __init__(self) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            nn.Sequential(Conv(2, 2, kernel, groups=2, activation=nn.ReLU), nn.Conv2d(2, 1, 1)) for kernel in (3, 5, 7)
        )
        self.line = nn.Sequential(
            nn.Conv2d(1, 1, (5, 1), padding=(2, 0), bias=False),
            nn.BatchNorm2d(1, eps=1e-3, momentum=0.03),
            nn.Conv2d(1, 1, (1, 5), padding=(0, 2), bias=False),
            nn.BatchNorm2d(1, eps=1e-3, momentum=0.03),
            nn.ReLU(),
        )
        self.local = nn.Sequential(
            nn.Conv2d(1, 1, 7, padding=3), nn.ReLU(), nn.Conv2d(1, 1, 5, padding=4, dilation=2), nn.Sigmoid()
        )
        nn.init.constant_(self.local.get_parameter("0.bias"), 0.5)  # its one ReLU channel must not start dead
        self.scale_weights = nn.Parameter(torch.full((3,), 1 / 3))
        self.line_weight, self.local_weight = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))

    def forward(self, summary: Tensor) -> Tensor:
        shares = self.scale_weights.softmax(dim=0)
        small, medium, large = (share * scale(summary) for share, scale in zip(shares, self.scales, strict=True))
        multi = small + medium + large
        line, local = self.line_weight.sigmoid() * self.line(multi), self.local_weight.sigmoid() * self.local(multi)
        return (multi + line + local).sigmoid().to(summary.dtype)


class BlockedLineAndLocal(nn.Module):
    """The equal of a folded LineAndLocal, with each block of places held as channels. Runtimes are slow on one."""

    def __init__(self, plain: LineAndLocal, block: int) -> None:
        super().__init__()
        depthwise, pointwise = _convolutions(plain.scales)[::2], _convolutions(plain.scales)[1::2]
        kernels = torch.cat([pad_kernel(full_kernel(conv), 7) for conv in depthwise])
        scales = conv_from(kernels, torch.cat([conv.get_parameter("bias") for conv in depthwise]))
        shared = list(zip(plain.scale_weights.softmax(dim=0), pointwise, strict=True))
        bias = torch.stack([share * conv.get_parameter("bias") for share, conv in shared]).sum(dim=0)
        mix = conv_from(torch.cat([share * conv.weight for share, conv in shared], dim=1), bias)
        self.multi = nn.Sequential(to_blocks(scales, block), nn.ReLU(), on_blocks(mix, block))

        norms = [layer for layer in plain.line if isinstance(layer, nn.BatchNorm2d)]
        down, across = map(fuse_conv_bn_eval, _convolutions(plain.line), norms)
        self.line = nn.Sequential(on_blocks(down, block), on_blocks(across, block), nn.ReLU())
        near, dilated = (on_blocks(conv, block) for conv in _convolutions(plain.local))
        self.local = nn.Sequential(near, nn.ReLU(), dilated, nn.Sigmoid())
        self.line_share, self.local_share = plain.line_weight.sigmoid().item(), plain.local_weight.sigmoid().item()
        self.block = block

    def forward(self, summary: Tensor) -> Tensor:
        multi = self.multi(summary)
        logits = multi + self.line_share * self.line(multi) + self.local_share * self.local(multi)
        return functional.pixel_shuffle(logits.sigmoid(), self.block)


def _convolutions(module: nn.Module) -> list[nn.Conv2d]:
    return [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]


class Dall(nn.Module):
    """Dual attention with line and local enhancement (Eqs. 1 to 15)."""

    def __init__(self, width: int, gates: Gates) -> None:
        super().__init__()
        self.channel = ChannelAttention(width, 8)
        self.spatial: nn.Module = LineAndLocal()
        self.context = BottleneckMlp(width, 8) if gates.context else None
        if gates.context:
            self.context_weight = nn.Parameter(torch.zeros(1))
        self.scale = Gate(BottleneckMlp(width, 4, groups=(1, GATE_GROUPS))) if gates.scale else nn.Identity()
        self.fusion = BottleneckMlp(width, 8, outputs=1) if gates.fusion else None

    def forward(self, x: Tensor) -> Tensor:
        weights = self.channel(x)
        if self.context is not None:
            weights = weights + self.context_weight.sigmoid().to(x.dtype) * self.context(x).sigmoid()
        enhanced = x * weights
        enhanced = self.scale(enhanced * self.spatial(channel_summary(enhanced)))
        return x + (enhanced if self.fusion is None else enhanced * self.fusion(x).sigmoid())

    def work_in_blocks(self, block: int) -> None:
        """Rewrite the layers that give one channel, once folded, for maps whose sides are multiples of `block`."""
        if isinstance(self.spatial, LineAndLocal):
            self.spatial = BlockedLineAndLocal(self.spatial, block)
            if self.fusion is not None:
                self.fusion[2] = by_blocks(_convolutions(self.fusion)[1], block)


class SpaceToDepth(Conv):
    """Each 2x2 block of places becomes channels, and a 1x1 convolution mixes them (Eqs. 16 and 17).

    That is one 2x2 convolution of stride 2, and is computed as one. The order of the channels only decides where in
    its kernel each weight lies.
    """

    def __init__(self, inputs: int, outputs: int, by_channel: bool) -> None:
        super().__init__(4 * inputs, outputs, activation=nn.ReLU)
        self.by_channel = by_channel

    def kernel(self) -> Tensor:
        """The weights as the 2x2 kernel [outputs, inputs, 2, 2]."""
        weight = self.conv.weight.flatten(1)
        if self.by_channel:
            return weight.reshape(len(weight), -1, 2, 2)
        return weight.reshape(len(weight), 2, 2, -1).permute(0, 3, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(functional.conv2d(x, self.kernel(), self.conv.bias, stride=2)))


class DfeldDown(nn.Sequential):
    """Enhances a map, and only then halves its sides (Section 3.2)."""

    def __init__(self, inputs: int, outputs: int, gates: Gates, sampling: Sampling) -> None:
        super().__init__()
        self.dall = Dall(inputs, gates)
        self.halve: nn.Module
        if sampling == "strided":
            self.halve = Conv(inputs, outputs, 2, 2, activation=nn.ReLU)
        else:
            self.halve = SpaceToDepth(inputs, outputs, by_channel=sampling == "cw-spd")
        self.sampling, self.confidence = (  # Eqs. 18 and 19
            Gate(BottleneckMlp(outputs, 4, groups=(GATE_GROUPS, 1))) if present else nn.Identity()
            for present in (gates.sampling, gates.confidence)
        )


class Ghost(nn.Module):
    """Half of the outputs come from a 1x1 convolution, and half from a depthwise one of those (Eqs. 20 to 22)."""

    def __init__(self, inputs: int, outputs: int, activation: type[nn.Module]) -> None:
        super().__init__()
        self.primary = Conv(inputs, outputs // 2, activation=activation)
        self.cheap = Conv(outputs // 2, outputs // 2, 3, groups=outputs // 2, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)
        return torch.cat([primary, self.cheap(primary)], dim=1)


class GhostBottleneck(nn.Module):
    """Two Ghost modules with a shortcut and, if `se`, squeeze-and-excitation between them (Eq. 23)."""

    def __init__(self, width: int, se: bool) -> None:
        super().__init__()
        self.widen, self.narrow = Ghost(width, 2 * width, nn.ReLU), Ghost(2 * width, width, nn.Identity)
        self.se = SqueezeExcite(2 * width, 4) if se else None

    def forward(self, x: Tensor) -> Tensor:
        wide = self.widen(x)
        return x + self.narrow(wide if self.se is None else wide * self.se(wide))


def ghost_stage(inputs: int, outputs: int, hidden: int, deep: bool, *, se: bool, c3: bool) -> nn.Module:
    """GhostSEC3. It has one form, so it ignores the `hidden` and `deep` of the C3k2 that it replaces."""
    inner = GhostBottleneck(outputs // 2, se)
    return C3(inputs, outputs, inner) if c3 else C2f(inputs, outputs, outputs // 2, inner)


class StripeAttention(nn.Module):
    """CSSA: one head attends within horizontal stripes, and one within vertical stripes (Eqs. 25 to 33)."""

    def __init__(self, width: int, stripe: int, compression: Compression, position: bool) -> None:
        super().__init__()
        self.stripe, self.key_width = stripe, width // (2 if compression == "none" else 4)
        self.query = Conv(width, width // 2 if compression == "full" else width, activation=nn.Identity)
        self.key = Conv(width, 2 * self.key_width, activation=nn.Identity)
        self.value, self.project = (Conv(width, width, activation=nn.Identity) for _ in range(2))
        self.position = Conv(width, width, 3, groups=width, activation=nn.Identity) if position else None
        self._head_widths = (self.query.conv.out_channels // 2, self.key_width, width // 2)

    def forward(self, x: Tensor) -> Tensor:
        values, (rows, columns) = self.value(x), shape_proxy(x).shape[2:]
        across, down = [], []  # each head's query, key and value
        for each, width in zip((self.query(x), self.key(x), values), self._head_widths, strict=True):
            first, second = each.split(width, dim=1)
            across.append(first.permute(0, 2, 3, 1))
            down.append(second.permute(0, 3, 2, 1))
        horizontal, vertical = self._attend(across, rows, columns), self._attend(down, columns, rows)
        attended = torch.cat([horizontal.permute(0, 3, 1, 2), vertical.permute(0, 3, 2, 1)], dim=1)
        return self.project(attended if self.position is None else attended + self.position(values))

    def _attend(self, maps: list[Tensor], rows: int, columns: int) -> Tensor:
        """Attention within stripes of rows, on a head's query, key and value [B, rows, columns, channels]."""
        stripes = (rows + self.stripe - 1) // self.stripe
        # The last stripe is filled up with copies of the last row, whose keys are hidden.
        row = torch.arange(stripes * self.stripe, device=maps[0].device)
        hidden = (row >= rows)[:, None].expand(-1, columns).reshape(stripes, 1, -1)
        source, value_width = row - (row - rows + 1).clamp(min=0), self._head_widths[2]
        query, key, value = (  # the query loses the channels that the key lacks (Eqs. 26 and 27)
            each[..., :width].index_select(1, source).reshape(-1, stripes, self.stripe * columns, width)
            for each, width in zip(maps, (self.key_width, self.key_width, value_width), strict=True)
        )
        weights = (query @ key.transpose(2, 3) * self.key_width**-0.5).masked_fill(hidden, -1e4).softmax(dim=3)
        return (weights @ value).reshape(-1, stripes * self.stripe, columns, value_width)[:, :rows]


class DfeldYolo(Yolo11n):
    """The options switch the paper's parts; see docs/papers/dfeld-yolo.md."""

    def __init__(
        self,
        classes: int,
        *,
        dfeldown: bool = True,
        ghostsec3: bool = True,
        c2cs: bool = True,
        context_gate: bool = True,
        scale_gate: bool = True,
        fusion_gate: bool = True,
        sampling_gate: bool = True,
        confidence_gate: bool = True,
        sampling: Sampling = "cw-spd",
        se: bool = True,
        ghost_shell: Literal["c3", "c2f"] = "c3",
        compression: Compression = "soft",
        position_encoding: bool = False,
        stripe_width: int = 2,
    ) -> None:
        parts = Parts()
        if dfeldown:
            gates = Gates(context_gate, scale_gate, fusion_gate, sampling_gate, confidence_gate)
            down = partial(DfeldDown, gates=gates, sampling=sampling)
            parts = replace(parts, first_down=down, backbone_down=down)
        if ghostsec3:
            parts = replace(parts, stage=partial(ghost_stage, se=se, c3=ghost_shell == "c3"))
        if c2cs:
            stripes = partial(StripeAttention, stripe=stripe_width, compression=compression, position=position_encoding)
            parts = replace(parts, attention=stripes)
        super().__init__(classes, parts)

    def fold(self) -> None:
        # The sides of a map are multiples of 4 down to stride 8, and of 2 at stride 16.
        for down, block in ((self.down2, 4), (self.down3, 4), (self.down4, 4), (self.down5, 2)):
            if isinstance(down, DfeldDown):
                down.dall.work_in_blocks(block)
