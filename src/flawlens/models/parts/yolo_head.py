"""YOLO11's head, which predicts each edge of a box as a distribution (Li et al., arXiv 2006.04388)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flawlens.models.parts.conv import Conv
from flawlens.models.parts.dense_prediction import flatten_levels, init_prior_bias

BINS = 16  # an edge lies 0 to 15 strides from its cell's centre
WIDTH = 64


@dataclass
class Level:
    """What a head predicts for the N cells of one feature map, in full precision."""

    logits: Tensor  # [B, N, classes]
    bins: Tensor  # [B, N, 4, BINS], logits
    probabilities: Tensor  # their softmax
    domain: Tensor | None = None  # [B, N, 1]


class Branch(nn.Module):
    """Layers that end in one 1x1 convolution, which stays in fp32: bf16 has too few digits for a box's edge."""

    def __init__(self, layers: list[Conv], last: nn.Conv2d) -> None:
        super().__init__()
        self.layers, self.last = nn.Sequential(*layers), last

    def forward(self, x: Tensor) -> Tensor:
        x = self.layers(x)
        with torch.autocast(x.device.type, enabled=False):
            return flatten_levels([self.last(x.float())])


def score_branch(inputs: int, scores: int) -> Branch:
    """A branch from `inputs` channels to that number of `scores` for each cell."""
    first = [Conv(inputs, inputs, 3, groups=inputs), Conv(inputs, WIDTH)]
    second = [Conv(WIDTH, WIDTH, 3, groups=WIDTH), Conv(WIDTH, WIDTH)]
    return Branch(first + second, init_prior_bias(nn.Conv2d(WIDTH, scores, 1)))


class Head(nn.Module):
    """The box branch and the class branch of one level with `inputs` channels."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.edges = Branch([Conv(inputs, WIDTH, 3), Conv(WIDTH, WIDTH, 3)], nn.Conv2d(WIDTH, 4 * BINS, 1))
        self.classes = score_branch(inputs, classes)
        # Edges start about three strides out. Even bins would start every box 15 strides wide.
        with torch.no_grad():
            self.edges.last.get_parameter("bias").copy_(-0.25 * torch.arange(BINS).repeat(4))

    def forward(self, x: Tensor) -> Level:
        edges = self.edges(x)
        bins = edges.reshape(-1, edges.shape[1], 4, BINS)
        return Level(self.classes(x), bins, bins.softmax(dim=3))


def expected_distances(probabilities: Tensor) -> Tensor:
    """The mean [B, N, 4] of each edge's `probabilities` [B, N, 4, BINS], in strides."""
    with torch.autocast(probabilities.device.type, enabled=False):
        return (
            probabilities @ torch.arange(BINS, dtype=probabilities.dtype, device=probabilities.device)[:, None]
        ).flatten(2)
