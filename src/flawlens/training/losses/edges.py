"""The distribution focal loss (Li et al., arXiv 2006.04388), for heads that predict each edge as a distribution."""

import torch
from torch import Tensor


def distribution_focal_loss(bins: Tensor, centres: Tensor, strides: Tensor, boxes: Tensor) -> Tensor:
    """The loss [P] of logits [P, 4, bins], averaged over the four edges.

    It is the cross-entropy towards the two bins on either side of the true distance, each weighted by its nearness.
    """
    distances = torch.cat([centres - boxes[:, :2], boxes[:, 2:] - centres], dim=1) / strides
    places = torch.arange(bins.shape[2], device=bins.device)
    nearness = (1 - (distances.clamp(0, len(places) - 1)[..., None] - places).abs()).clamp(min=0)
    return -(nearness * bins.log_softmax(dim=2)).sum(dim=2).mean(dim=1)
