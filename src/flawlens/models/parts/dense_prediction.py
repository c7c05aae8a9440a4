"""Heads that predict a box from every cell of a few feature maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.models.network import Prediction

STRIDES = (8, 16, 32)
BASE_RATE = 0.01
Scoring = TypeVar("Scoring", nn.Conv2d, nn.Linear)


@dataclass
class GridPrediction(Prediction):
    centres: Tensor  # [A, 2], the cells' centres in input pixels
    strides: Tensor  # [A, 1]
    bins: Tensor | None = None  # [B, A, 4, bins], the logits of each edge's distance in whole strides
    domain: Tensor | None = None  # [B, A, 1], the logit that a cell is on a defect of any class


def outline(x: Tensor) -> Tensor:
    """A map with the sides of `x`, to read them from where `x` comes from a convolution that may run in INT8.

    OpenVINO traces a side back to the convolution that made it, and gets that convolution wrong in INT8 once its shape
    is read. A pooling ends the trace.
    """
    return functional.max_pool2d(x[:, :1], 3, 1, 1) if torch.onnx.is_in_onnx_export() else x


def doubled(level: Tensor) -> Tensor:
    return functional.interpolate(level, scale_factor=2.0)


def cells(maps: Sequence[Tensor]) -> Tensor:
    """Maps [B, C, H, W] of several levels as one list of cells [B, A, C], in full precision."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1).float()


def cell_geometry(maps: Sequence[Tensor], strides: Sequence[int] = STRIDES) -> tuple[Tensor, Tensor]:
    """The centre [A, 2] and the stride [A, 1] of every cell, in the order of `cells`."""
    centres, sizes = [], []
    for level, stride in zip(maps, strides, strict=True):
        rows, columns = (torch.arange(n, device=level.device, dtype=torch.float32) for n in level.shape[2:])
        y, x = torch.meshgrid((rows + 0.5) * stride, (columns + 0.5) * stride, indexing="ij")
        centres.append(torch.stack([x, y], dim=-1).flatten(0, 1))
        sizes.append(torch.full_like(centres[-1][:, :1], stride))
    return torch.cat(centres), torch.cat(sizes)


def boxes_around(centres: Tensor, distances: Tensor) -> Tensor:
    """Boxes from the distances [B, A, 4] to their left, top, right and bottom edges."""
    return centres.repeat(1, 2) + distances * distances.new_tensor([-1, -1, 1, 1])


def rarely_positive(layer: Scoring) -> Scoring:
    """Start a score near its base rate, or the first steps are spent on the background alone."""
    assert layer.bias is not None
    nn.init.constant_(layer.bias, math.log(BASE_RATE / (1 - BASE_RATE)))
    return layer
