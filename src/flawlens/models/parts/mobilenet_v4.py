"""MobileNetV4-Conv-Small (Qin et al., arXiv 2404.10518) without its last stage, at any inner widths."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from flawlens.models.parts.channel_pruning import prune_into
from flawlens.models.parts.conv import Conv
from flawlens.models.parts.pretrained import for_raw_pixels, pretrained_weights

NAME = "mobilenetv4_conv_small.e2400_r224_in1k"
# The depthwise kernels before and after each block's expansion; 0 is none.
KERNELS = (((5, 5), (0, 3), (0, 3), (0, 3), (0, 3), (3, 0)), ((3, 3), (5, 5), (0, 5), (0, 5), (0, 3), (0, 3)))
STAGE_WIDTHS = (32, 64, 96, 128)


class Shape(NamedTuple):
    """The widths that pruning may change."""

    stem: int
    dense: tuple[int, int]  # the inner widths of the first two stages
    inverted: tuple[tuple[int, ...], ...]  # those of each block of the later ones
    halved: bool = False  # the stem has stride 4: the network sees the picture at half its size


PUBLISHED = Shape(32, (32, 96), ((192, 192, 192, 192, 192, 384), (576, 512, 512, 384, 512, 512)))


def _layer(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, *, relu: bool = True) -> Conv:
    layer = Conv(inputs, outputs, kernel, stride, groups=groups, activation=nn.ReLU if relu else nn.Identity)
    layer.norm = nn.BatchNorm2d(outputs)  # the published weights go with its default epsilon
    return layer


class InvertedBlock(nn.Module):
    """An inverted bottleneck, with depthwise kernels of the sizes `before` and `after` its expansion (0 is none)."""

    def __init__(self, inputs: int, inner: int, outputs: int, before: int, after: int) -> None:
        super().__init__()
        self.shortcut = inputs == outputs
        # The names are timm's.
        self.dw_start = _layer(inputs, inputs, before, 1, inputs, relu=False) if before else nn.Identity()
        self.pw_exp = _layer(inputs, inner)
        self.dw_mid = _layer(inner, inner, after, 1 if self.shortcut else 2, inner) if after else nn.Identity()
        self.pw_proj = _layer(inner, outputs, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        y = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(x))))
        return x + y if self.shortcut else y


class MobileNet(nn.Module):
    """The backbone, at the widths of the `shape`."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.stem = _layer(3, shape.stem, 6, 4) if shape.halved else _layer(3, shape.stem, 3, 2)
        self.blocks = nn.ModuleList(
            nn.Sequential(_layer(inputs, inner, 3, 2), _layer(inner, outputs))
            for inputs, inner, outputs in zip((shape.stem, STAGE_WIDTHS[0]), shape.dense, STAGE_WIDTHS, strict=False)
        )
        for inners, kernels, inputs, outputs in zip(
            shape.inverted, KERNELS, STAGE_WIDTHS[1:], STAGE_WIDTHS[2:], strict=False
        ):
            blocks = (
                InvertedBlock(outputs if place else inputs, inner, outputs, *kernels[place])
                for place, inner in enumerate(inners)
            )
            self.blocks.append(nn.Sequential(*blocks))
        self.widths = STAGE_WIDTHS[: len(self.blocks)][-3:]

    def forward(self, images: Tensor) -> list[Tensor]:
        """The maps at strides 8, 16 and 32."""
        levels = [self.stem(images)]
        for stage in self.blocks:
            levels.append(stage(levels[-1]))
        return levels[-3:]

    def layers(self) -> dict[str, Conv]:
        """Every Conv by its name, in the order in which they run."""
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, Conv)}

    def load_pretrained(self, examples: Tensor) -> None:
        """Fetch the published weights, and prune them to what the `examples` [B, 3, H, W] need."""
        depths = zip(PUBLISHED.inverted, self.shape.inverted, strict=False)
        inverted = tuple(inners[: len(own)] for inners, own in depths)
        wide = MobileNet(PUBLISHED._replace(inverted=inverted, halved=self.shape.halved))
        wide.load_published(pretrained_weights(NAME))
        for layer in wide.layers().values():
            layer.norm.momentum = 1.0  # type: ignore[assignment]  # the examples' own statistics
        prune_into(list(self.layers().values()), list(wide.layers().values()), lambda: wide(examples))

    @torch.no_grad()
    def load_published(self, published: dict[str, Tensor]) -> None:
        """Load timm's `published` state dict. This network must have the published widths."""
        for name, layer in self.layers().items():
            if layer is self.stem:
                kernel, norm = for_raw_pixels(published["conv_stem.weight"]), "bn1"
                if self.shape.halved:  # the same kernel on the means of 2 x 2 pixels
                    kernel = kernel.repeat_interleave(2, 2).repeat_interleave(2, 3) / 4
            else:
                kernel, norm = published[f"{name}.conv.weight"], name + (".bn1" if name[-1].isdigit() else ".bn")
            layer.conv.weight.copy_(kernel)
            layer.norm.load_state_dict({key: published[f"{norm}.{key}"] for key in layer.norm.state_dict()})
