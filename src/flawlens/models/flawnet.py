"""flawnet: Flawlens's own detector, shaped by measured CPU time.

The backbone is MobileNetV4, pruned on the user's own pictures. Everything is convolution, ReLU and addition, so that
the whole network runs in INT8 with no float step between layers.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from flawlens.models.network import Network
from flawlens.models.parts.conv import Conv
from flawlens.models.parts.dense_prediction import (
    DensePrediction,
    cell_geometry,
    distances_to_boxes,
    flatten_levels,
    init_prior_bias,
    upsample2x,
)
from flawlens.models.parts.mobilenet_v4 import PUBLISHED, MobileNet, Shape
from flawlens.models.parts.timm_backbones import ResNet

Backbone = Literal["pruned", "unpruned", "resnet18", "resnet50"]  # the first two are MobileNetV4


def separable(width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """A depthwise and a 1x1 convolution, on `width` channels."""
    return nn.Sequential(
        Conv(width, width, kernel, stride, groups=width, activation=nn.Identity),
        Conv(width, width, activation=nn.ReLU),
    )


def dense(width: int) -> Conv:
    """A full 3x3 convolution on `width` channels. It learns faster than `separable`, and is cheap on coarse maps."""
    return Conv(width, width, 3, activation=nn.ReLU)


class Neck(nn.Module):
    """Top-down, then bottom-up. Levels are added, not concatenated, which halves the work of mixing them."""

    def __init__(self, levels: Sequence[int], width: int) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(Conv(inputs, width, activation=nn.ReLU) for inputs in levels)
        # Wide kernels cost little at stride 32, and let a cell see a defect as long as the picture.
        self.context = nn.Sequential(separable(width, 7), dense(width), separable(width, 7))
        self.down4, self.down3 = separable(width, 5), separable(width)
        self.shrink3, self.shrink4 = separable(width, stride=2), separable(width, stride=2)
        self.up4, self.up5 = dense(width), dense(width)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        p3, p4, p5 = (narrow(level) for narrow, level in zip(self.narrow, levels, strict=True))
        p5 = p5 + self.context(p5)
        p4 = self.down4(p4 + upsample2x(p5))
        p3 = self.down3(p3 + upsample2x(p4))
        p4 = self.up4(p4 + self.shrink3(p3))
        return p3, p4, self.up5(p5 + self.shrink4(p4))


class Head(nn.Module):
    """The layers `mix`, then the class logits and the box distances of each cell of one level."""

    def __init__(self, mix: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.mix = mix
        self.classes = init_prior_bias(nn.Conv2d(width, classes, 1))
        self.distances = nn.Conv2d(width, 4, 1)  # the logarithms of the four distances, in strides
        nn.init.normal_(self.distances.weight, std=0.01)
        nn.init.constant_(self.distances.get_parameter("bias"), 0.7)

    def forward(self, level: Tensor) -> tuple[Tensor, Tensor]:
        level = self.mix(level)
        with torch.autocast(level.device.type, enabled=False):  # bf16 has too few digits for a box's edge
            return self.classes(level.float()), self.distances(level.float())


class FlawNet(Network):
    """The detector for that number of `classes`, with `width` channels in its neck and heads."""

    starts_pretrained = True
    shape = Shape(16, (32, 64), ((128,) * 6, (256,) * 6))

    def __init__(self, classes: int, *, width: int = 64, backbone: Backbone = "pruned") -> None:
        super().__init__()
        shapes = {"pruned": self.shape, "unpruned": PUBLISHED}
        self.backbone = MobileNet(shapes[backbone]) if backbone in shapes else ResNet(backbone)
        self.neck = Neck(self.backbone.widths, width)
        mixes = separable(width), separable(width, 5), nn.Sequential(separable(width, 5), dense(width))
        self.heads = nn.ModuleList(Head(mix, width, classes) for mix in mixes)

    def forward(self, images: Tensor) -> DensePrediction:
        return self.predict(self.backbone(images))

    def predict(self, levels: Sequence[Tensor]) -> DensePrediction:
        """Run the neck and the heads on the backbone's three `levels`."""
        maps = list(self.neck(levels))
        logits, distances = zip(*(head(x) for head, x in zip(self.heads, maps, strict=True)), strict=True)
        centres, strides = cell_geometry(logits)
        boxes = distances_to_boxes(centres, flatten_levels(distances).clamp(max=6).exp() * strides)
        return DensePrediction(boxes, flatten_levels(logits), levels[0], maps, centres, strides)

    def class_layers(self) -> list[nn.Module]:
        return [head.classes for head in self.heads if isinstance(head, Head)]

    def load_pretrained(self, examples: Tensor) -> None:
        self.backbone.load_pretrained(examples)


class FlawNetTiny(FlawNet):
    """The same backbone at half the resolution, which leaves it one stage fewer."""

    shape = Shape(16, (32, 64), ((128,) * 6,), halved=True)

    def __init__(self, classes: int, *, width: int = 32) -> None:
        super().__init__(classes, width=width)
