"""The size and the cost of an architecture, counted as papers count them."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch.utils.flop_counter import FlopCounterMode

from flawlens.core.model_card import OptionValue
from flawlens.core.patches import PATCH_SIDE
from flawlens.models.architectures import build
from flawlens.models.network import seeded


@dataclass(frozen=True)
class Count:
    parameters: int
    gflops: float  # twice the multiply-adds of the convolutions and matrix products, for one picture


def count(name: str, classes: int = 6, size: int = 640, options: Mapping[str, OptionValue] | None = None) -> Count:
    """The network before folding, on a square input of `size` pixels, or on one patch."""
    with seeded():
        network = build(name, classes, options).eval()
    size = PATCH_SIDE if (network.task == "patch_class") else size
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, size, size))
    return Count(sum(each.numel() for each in network.parameters()), counter.get_total_flops() / 1e9)
