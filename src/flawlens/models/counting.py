"""Counting the parameters and FLOPs of an architecture, as papers count them."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch.utils.flop_counter import FlopCounterMode

from flawlens.core.model_card import OptionValue
from flawlens.models.architectures import build
from flawlens.models.network import seeded


@dataclass(frozen=True)
class Count:
    """The size and the cost of a network."""

    parameters: int
    gflops: float  # twice the multiply-adds of the convolutions and matrix products, for one picture


def count(name: str, classes: int = 6, size: int = 640, options: Mapping[str, OptionValue] | None = None) -> Count:
    """Count the architecture `name` with its `classes` and `options`, unfolded, at `size` pixels or on one patch."""
    with seeded():
        network = build(name, classes, options).eval()
    size = network.patch_side or size
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, size, size))
    return Count(sum(each.numel() for each in network.parameters()), counter.get_total_flops() / 1e9)
