"""Weights between 0 and 1 for channels and for places: SE (arXiv 1709.01507) and CBAM (arXiv 1807.06521)."""

import torch
from torch import Tensor, nn

NARROWEST = 4  # a ReLU layer with fewer channels too easily starts dead


def narrowing(width: int, reduction: int, outputs: int = 0, groups: tuple[int, int] = (1, 1)) -> nn.Sequential:
    """Two 1x1 convolutions with a ReLU between them: to `width / reduction` channels, and back or to `outputs`."""
    hidden = max(width // reduction, NARROWEST)
    first = nn.Conv2d(width, hidden, 1, groups=groups[0])
    nn.init.constant_(first.get_parameter("bias"), 0.1)
    return nn.Sequential(first, nn.ReLU(), nn.Conv2d(hidden, outputs or width, 1, groups=groups[1]))


def spatial_mean(x: Tensor) -> Tensor:
    return x.mean(dim=(2, 3), keepdim=True)


def channel_summary(x: Tensor) -> Tensor:
    """The mean and the maximum over the channels, [B, 2, H, W]."""
    return torch.cat([x.mean(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)], dim=1)


class SqueezeExcite(nn.Module):
    """Weights [B, C, 1, 1] from each channel's mean."""

    def __init__(self, width: int, reduction: int) -> None:
        super().__init__()
        self.mlp = narrowing(width, reduction)

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(spatial_mean(x)).sigmoid()


class ChannelAttention(SqueezeExcite):
    """CBAM's weights [B, C, 1, 1] from each channel's mean and maximum."""

    def forward(self, x: Tensor) -> Tensor:
        return (self.mlp(spatial_mean(x)) + self.mlp(x.amax(dim=(2, 3), keepdim=True))).sigmoid()


class SpatialAttention(nn.Module):
    """CBAM's weights [B, 1, H, W] from each place's mean and maximum."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(channel_summary(x)).sigmoid()
