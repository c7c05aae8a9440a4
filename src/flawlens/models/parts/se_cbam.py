"""Channel and spatial attention: squeeze-and-excitation (SE, arXiv 1709.01507) and CBAM (arXiv 1807.06521)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.models.parts.conv_rewrites import by_blocks, conv_from, full_kernel, pad_to_lanes

MIN_CHANNELS = 4  # a ReLU layer with fewer channels too easily starts dead


class BottleneckMlp(nn.Sequential):
    """Two 1x1 convolutions with a ReLU between them: to `width / reduction` channels, and back or to `outputs`."""

    def __init__(self, width: int, reduction: int, outputs: int = 0, groups: tuple[int, int] = (1, 1)) -> None:
        hidden = max(width // reduction, MIN_CHANNELS)
        first = nn.Conv2d(width, hidden, 1, groups=groups[0])
        nn.init.constant_(first.get_parameter("bias"), 0.1)
        super().__init__(first, nn.ReLU(), nn.Conv2d(hidden, outputs or width, 1, groups=groups[1]))

    def fold(self) -> None:
        first, last = (layer for layer in self if isinstance(layer, nn.Conv2d))
        self[0] = conv_from(pad_to_lanes(full_kernel(first), 0), pad_to_lanes(first.get_parameter("bias"), 0))
        self[2] = conv_from(pad_to_lanes(full_kernel(last), 1), last.bias)


def spatial_mean(x: Tensor) -> Tensor:
    """Each channel's mean [B, C, 1, 1] in `x` [B, C, H, W]."""
    if torch.onnx.is_in_onnx_export():
        return functional.adaptive_avg_pool2d(x, 1)
    # The gradient of a mean is written out as a whole map, in the wrong memory order. That of a sum is not.
    return x.sum(dim=(2, 3), keepdim=True) / (x.shape[2] * x.shape[3])


def channel_summary(x: Tensor) -> Tensor:
    """The mean and the maximum [B, 2, H, W] over the channels of `x` [B, C, H, W]."""
    if torch.onnx.is_in_onnx_export():
        return torch.cat([x.mean(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)], dim=1)
    places = x.permute(0, 2, 3, 1)  # in this form the gradient is quick, and keeps the channels last
    return torch.stack([places.sum(dim=3) / x.shape[1], places.max(dim=3).values], dim=3).permute(0, 3, 1, 2)


class SqueezeExcite(nn.Module):
    """Weights [B, C, 1, 1] from each channel's mean."""

    def __init__(self, width: int, reduction: int) -> None:
        super().__init__()
        self.mlp = BottleneckMlp(width, reduction)

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(spatial_mean(x)).sigmoid()


class ChannelAttention(SqueezeExcite):
    """CBAM's weights [B, C, 1, 1] from each channel's mean and maximum."""

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([spatial_mean(x), functional.adaptive_max_pool2d(x, 1)], dim=2)
        return self.mlp(pooled).sum(dim=2, keepdim=True).sigmoid()


class SpatialAttention(nn.Module):
    """CBAM's weights [B, 1, H, W] from each place's mean and maximum. The sides are multiples of `block`."""

    def __init__(self, block: int) -> None:
        super().__init__()
        self.block = block
        self.conv: nn.Module = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(channel_summary(x)).sigmoid()

    def fold(self) -> None:
        if isinstance(self.conv, nn.Conv2d):
            self.conv = by_blocks(self.conv, self.block)
