"""Deformable attention (arXiv 2010.04159): a query reads the maps at a few points in and around its box."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.models.parts.transformer import HEADS, static_size

POINTS = 6  # on each level, for each head


def split_heads(level: Tensor) -> Tensor:
    """A `level` [B, C, H, W] as [B * HEADS, C / HEADS, H, W]."""
    return level.float().reshape(-1, int(level.shape[1]) // HEADS, *static_size(level))


class DeformableAttention(nn.Module):
    """For queries of `width` channels, on that many `levels`."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.width, self.points = width, levels * POINTS
        self.offsets = nn.Linear(width, HEADS * self.points * 2)
        self.weights = nn.Linear(width, HEADS * self.points)
        # Each head starts with evenly weighted points along a ray of its own, from the box's centre to its edge.
        angles = torch.arange(HEADS) * math.tau / HEADS
        rays = functional.normalize(torch.stack([angles.cos(), angles.sin()], dim=1), math.inf)
        steps = torch.arange(1, POINTS + 1).repeat(levels)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.offsets.bias.data = (rays[:, None] * steps[:, None]).flatten()

    def forward(self, queries: Tensor, boxes: Tensor, levels: Sequence[Tensor]) -> Tensor:
        """Queries [B, Q, C] with their cxcywh boxes [B, Q, 4], and maps that have been through `split_heads`."""
        count = int(queries.shape[1])
        # The queries are the last axis. Products along the few points would take several times as long.
        offsets = self.offsets(queries).float().reshape(-1, count, HEADS, self.points, 2).permute(0, 2, 3, 1, 4)
        weights = self.weights(queries).float().reshape(-1, count, HEADS, self.points).permute(0, 2, 3, 1)
        centres, sizes = boxes[:, None, None].split(2, dim=4)
        places = 2 * centres - 1 + offsets.contiguous() * sizes / POINTS  # from -1 to 1
        places = places.reshape(-1, self.points, count, 2)
        weights = weights.softmax(dim=2).reshape(-1, 1, self.points, count)
        first, *others = (
            (functional.grid_sample(level, at, align_corners=False) * weight).sum(dim=2)
            for level, at, weight in zip(levels, places.split(POINTS, 1), weights.split(POINTS, 2), strict=True)
        )
        return sum(others, first).reshape(-1, self.width, count).transpose(1, 2)
