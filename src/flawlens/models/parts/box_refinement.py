"""D-FINE's boxes (arXiv 2410.13842): each edge is a distribution over offsets from a first guess.

Boxes here are centre, width and height, as shares of the input.
"""

import torch
from torch import Tensor

BINS = 33
SCALE = 4.0  # an offset of 1 is the first guess's width or height, divided by this


def offsets(device: torch.device) -> Tensor:
    """What each bin stands for: fine steps near 0, growing to ±2, and ±4 at the ends."""
    steps = BINS // 2 - 1
    half = [3 ** (step / steps) - 1 for step in range(1, steps + 1)] + [SCALE]
    return torch.tensor([*(-each for each in reversed(half)), 0, *half], device=device)


def to_corners(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], dim=-1)


def to_centred(corners: Tensor) -> Tensor:
    return torch.cat([(corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]], dim=-1)


def refined(first: Tensor, chances: Tensor) -> Tensor:
    """Boxes [..., 4], each edge moved outwards by the mean of its distribution [..., 4, BINS]."""
    return to_centred(to_corners(first) + (chances * offsets(chances.device)).sum(dim=-1) * _units(first))


def offsets_to(first: Tensor, boxes: Tensor) -> Tensor:
    """The four offsets that would move the first guesses onto these boxes."""
    return (to_corners(boxes) - to_corners(first)) / _units(first.clamp(min=1e-12))


def _units(first: Tensor) -> Tensor:
    return torch.cat([-first[..., 2:], first[..., 2:]], dim=-1) / SCALE
