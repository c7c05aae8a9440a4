"""yolo11n: YOLO11 at its smallest scale (Khanam and Hussain, arXiv 2410.17725), as a skeleton with named slots.

A paper that modifies YOLO11n passes other `Parts`. The numbers in the comments are those of the layers in the papers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flawlens.models.network import Network
from flawlens.models.parts.conv import Conv
from flawlens.models.parts.dense_prediction import (
    DensePrediction,
    cell_geometry,
    distances_to_boxes,
    shape_proxy,
    upsample2x,
)
from flawlens.models.parts.yolo_blocks import SPPF, AttentionStage, SelfAttention, c3k2
from flawlens.models.parts.yolo_head import Head, expected_distances


class EmptySlot(nn.Module):
    """An empty slot for a block that changes a map with the help of a second one."""

    def __init__(self, *sizes: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        return x


def strided(inputs: int, outputs: int) -> nn.Module:
    """A 3x3 convolution of stride 2, from `inputs` to `outputs` channels."""
    return Conv(inputs, outputs, 3, 2)


@dataclass(frozen=True)
class Parts:
    """What fills each slot. The comments give the arguments, and the layers that the slot builds."""

    first_down: Callable[[int, int], nn.Module] = strided  # inputs, outputs: 1
    backbone_down: Callable[[int, int], nn.Module] = strided  # 3, 5, 7
    neck_down: Callable[[int, int], nn.Module] = strided  # 17, 20
    stage: Callable[[int, int, int, bool], nn.Module] = c3k2  # inputs, outputs, hidden, deep: every C3k2
    attention: Callable[[int], nn.Module] = SelfAttention  # width: inside 10
    head: Callable[[int, int], Head] = Head  # inputs, classes: 23
    # These three are called with a map and its guide.
    detail: Callable[[int, int], nn.Module] = EmptySlot  # width, stride: before 0, 2 and 4, guided by the picture
    before_up: Callable[[int], nn.Module] = EmptySlot  # width: on 10 and 13, guided by 7 and 5
    before_down: Callable[[int, int], nn.Module] = EmptySlot  # both widths: on 16 and 19, guided by 13 and 10


class Yolo11n(Network):
    """The network for that number of `classes`, with the `parts` in its slots."""

    def __init__(self, classes: int, parts: Parts | None = None) -> None:
        super().__init__()
        parts = parts or Parts()
        # A name ends in its level: level n has a stride of 2 ** n.
        self.detail0, self.detail2, self.detail3 = parts.detail(3, 1), parts.detail(32, 4), parts.detail(64, 8)
        self.stem = Conv(3, 16, 3, 2)  # 0
        self.down2, self.stage2 = parts.first_down(16, 32), parts.stage(32, 64, 16, False)  # 1, 2
        self.down3, self.stage3 = parts.backbone_down(64, 64), parts.stage(64, 128, 32, False)  # 3, 4
        self.down4, self.stage4 = parts.backbone_down(128, 128), parts.stage(128, 128, 64, True)  # 5, 6
        self.down5, self.stage5 = parts.backbone_down(128, 256), parts.stage(256, 256, 128, True)  # 7, 8
        self.pyramid, self.attention = SPPF(256), AttentionStage(256, parts.attention(128))  # 9, 10

        self.before_up5, self.before_up4 = parts.before_up(256), parts.before_up(128)
        self.merge4, self.merge3 = parts.stage(384, 128, 64, False), parts.stage(256, 64, 32, False)  # 13, 16
        self.before_down3, self.before_down4 = parts.before_down(64, 128), parts.before_down(128, 256)
        self.shrink3, self.out4 = parts.neck_down(64, 64), parts.stage(192, 128, 64, False)  # 17, 19
        self.shrink4, self.out5 = parts.neck_down(128, 128), parts.stage(384, 256, 128, True)  # 20, 22
        self.heads = nn.ModuleList(parts.head(width, classes) for width in (64, 128, 256))  # 23

    def forward(self, images: Tensor) -> DensePrediction:
        c1 = self.stem(self.detail0(images, images))
        c2 = self.stage2(self.detail2(self.down2(c1), images))
        c3 = self.stage3(self.detail3(self.down3(c2), images))
        c4 = self.stage4(entering4 := self.down4(c3))
        c5 = self.attention(self.pyramid(self.stage5(entering5 := self.down5(c4))))

        merged4 = self.merge4(torch.cat([upsample2x(self.before_up5(c5, entering5)), c4], dim=1))
        p3 = self.merge3(torch.cat([upsample2x(self.before_up4(merged4, entering4)), c3], dim=1))
        p4 = self.out4(torch.cat([self.shrink3(self.before_down3(p3, merged4)), merged4], dim=1))
        p5 = self.out5(torch.cat([self.shrink4(self.before_down4(p4, c5)), c5], dim=1))
        return self._predict([p3, p4, p5], c3)

    def _predict(self, maps: list[Tensor], features: Tensor) -> DensePrediction:
        levels = [head(x) for head, x in zip(self.heads, maps, strict=True)]
        centres, strides = cell_geometry([shape_proxy(x) for x in maps])
        distances = torch.cat([expected_distances(level.probabilities) for level in levels], dim=1)
        domains = [level.domain for level in levels if level.domain is not None]
        return DensePrediction(
            boxes=distances_to_boxes(centres, distances * strides),
            logits=torch.cat([level.logits for level in levels], dim=1),
            features=features,
            maps=maps,
            centres=centres,
            strides=strides,
            bins=torch.cat([level.bins for level in levels], dim=1),
            domain=torch.cat(domains, dim=1) if domains else None,
        )

    def class_layers(self) -> list[nn.Module]:
        return [head.classes.last for head in self.heads if isinstance(head, Head)]
