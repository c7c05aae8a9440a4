"""D-FINE's boxes (arXiv 2410.13842): each edge is a distribution over offsets from a first guess.

Boxes here are cxcywh (centre, width and height), as shares of the input.
"""

import torch
from torch import Tensor

BINS = 33
SCALE = 4.0  # an offset of 1 is the first guess's width or height, divided by this


def offsets(device: torch.device) -> Tensor:
    """The offset [BINS] of each bin, on the `device`: fine steps near 0, growing to ±2, and ±4 at the ends."""
    steps = BINS // 2 - 1
    half = [3 ** (step / steps) - 1 for step in range(1, steps + 1)] + [SCALE]
    return torch.tensor([*(-each for each in reversed(half)), 0, *half], device=device)


def cxcywh_to_xyxy(boxes: Tensor) -> Tensor:
    """`boxes` [..., 4] as left, top, right and bottom."""
    return torch.cat([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], dim=-1)


def xyxy_to_cxcywh(corners: Tensor) -> Tensor:
    """`corners` [..., 4] as centre, width and height."""
    return torch.cat([(corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]], dim=-1)


def refine_boxes(first: Tensor, probabilities: Tensor) -> Tensor:
    """The `first` boxes [..., 4], each edge moved outwards by the mean of its `probabilities` [..., 4, BINS]."""
    return xyxy_to_cxcywh(
        cxcywh_to_xyxy(first) + (probabilities * offsets(probabilities.device)).sum(dim=-1) * _units(first)
    )


def offsets_to(first: Tensor, boxes: Tensor) -> Tensor:
    """The offsets [..., 4] that would move the `first` boxes onto the `boxes`."""
    return (cxcywh_to_xyxy(boxes) - cxcywh_to_xyxy(first)) / _units(first.clamp(min=1e-12))


def _units(first: Tensor) -> Tensor:
    return torch.cat([-first[..., 2:], first[..., 2:]], dim=-1) / SCALE
