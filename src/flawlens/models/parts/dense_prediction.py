"""What dense heads share. A dense head predicts a box from every cell of a few feature maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.models.network import Prediction

STRIDES = (8, 16, 32)
PRIOR_PROBABILITY = 0.01
ScoreLayer = TypeVar("ScoreLayer", nn.Conv2d, nn.Linear)


@dataclass
class DensePrediction(Prediction):
    """One candidate for each of the A cells of all levels."""

    centres: Tensor  # [A, 2], the cells' centres in input pixels
    strides: Tensor  # [A, 1]
    bins: Tensor | None = None  # [B, A, 4, bins], the logits of each edge's distance in whole strides
    domain: Tensor | None = None  # [B, A, 1], the logit that a cell is on a defect of any class


def shape_proxy(x: Tensor) -> Tensor:
    """A map with the sides of `x`, to read them from where `x` comes from a convolution that may run in INT8.

    OpenVINO traces a side back to the convolution that made it, and gets that convolution wrong in INT8 once its shape
    is read. A pooling ends the trace.
    """
    return functional.max_pool2d(x[:, :1], 3, 1, 1) if torch.onnx.is_in_onnx_export() else x


def upsample2x(level: Tensor) -> Tensor:
    """A `level` [B, C, H, W] with both sides doubled, by nearest neighbour."""
    return functional.interpolate(level, scale_factor=2.0)


def flatten_levels(maps: Sequence[Tensor]) -> Tensor:
    """The `maps` [B, C, H, W] of several levels as one list of cells [B, A, C], in fp32."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1).float()


def cell_geometry(maps: Sequence[Tensor], strides: Sequence[int] = STRIDES) -> tuple[Tensor, Tensor]:
    """The centre [A, 2] and the stride [A, 1] in pixels of each cell of the `maps`, in `flatten_levels`' order."""
    centres, sizes = [], []
    for level, stride in zip(maps, strides, strict=True):
        rows, columns = (torch.arange(n, device=level.device, dtype=torch.float32) for n in level.shape[2:])
        y, x = torch.meshgrid((rows + 0.5) * stride, (columns + 0.5) * stride, indexing="ij")
        centres.append(torch.stack([x, y], dim=-1).flatten(0, 1))
        sizes.append(torch.full_like(centres[-1][:, :1], stride))
    return torch.cat(centres), torch.cat(sizes)


def distances_to_boxes(centres: Tensor, distances: Tensor) -> Tensor:
    """xyxy boxes from the cells' `centres` [A, 2] and the `distances` [B, A, 4] to the four edges."""
    return centres.repeat(1, 2) + distances * distances.new_tensor([-1, -1, 1, 1])


def init_prior_bias(layer: ScoreLayer) -> ScoreLayer:
    """Start the `layer`'s scores at the prior probability, or the first steps learn the background alone."""
    assert layer.bias is not None
    nn.init.constant_(layer.bias, math.log(PRIOR_PROBABILITY / (1 - PRIOR_PROBABILITY)))
    return layer
