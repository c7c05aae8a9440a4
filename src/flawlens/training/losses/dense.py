"""The loss of a dense head, which predicts a box from every cell: BCE, CIoU and the distribution focal loss (DFL)."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss

from flawlens.models.parts.dense_prediction import DensePrediction
from flawlens.training import distributed
from flawlens.training.batches import Batch
from flawlens.training.losses.task_aligned_assigner import assign
from flawlens.training.recipes import Recipe


def dense_loss(prediction: DensePrediction, batch: Batch, recipe: Recipe) -> dict[str, Tensor]:
    """The terms of the `prediction`'s loss on the `batch`, by name, with the `recipe`'s weights.

    They are BCE towards each cell's quality, and CIoU on the assigned cells. A head that predicts bins adds their DFL,
    and one with a domain branch adds its BCE.
    """
    assigned = assign(prediction, batch)
    cells = assigned.picture, assigned.cell
    total = distributed.all_reduce_sum(assigned.quality.sum()).clamp(min=1)

    target = torch.zeros_like(prediction.logits).index_put_((*cells, assigned.class_id), assigned.quality)
    scores = functional.binary_cross_entropy_with_logits(prediction.logits, target, reduction="sum")
    ciou = complete_box_iou_loss(prediction.boxes[cells], assigned.boxes)
    terms = {
        "class": recipe.class_weight * scores / total,
        "box": recipe.box_weight * (ciou * assigned.quality).sum() / total,
    }
    if prediction.bins is not None:
        centres, strides = prediction.centres[assigned.cell], prediction.strides[assigned.cell]
        edges = distribution_focal_loss(prediction.bins[cells], centres, strides, assigned.boxes)
        terms["dfl"] = recipe.dfl_weight * (edges * assigned.quality).sum() / total
    if prediction.domain is not None:
        # FDC-YOLO's Eq. 9. The sum is divided by the assigned cells, so the term does not fade as the input grows.
        on_defect = torch.zeros_like(prediction.domain)
        on_defect[cells] = 1
        domain = functional.binary_cross_entropy_with_logits(prediction.domain, on_defect, reduction="sum")
        terms["domain"] = recipe.domain_weight * domain / max(distributed.all_reduce_count(len(assigned.cell)), 1)
    return terms


def distribution_focal_loss(bins: Tensor, centres: Tensor, strides: Tensor, boxes: Tensor) -> Tensor:
    """The DFL [P] (Li et al., arXiv 2006.04388) of the logits `bins` [P, 4, bins], averaged over the four edges.

    It is the cross-entropy towards the two bins beside the distance from a cell's centre to the edge of its box.
    `centres` [P, 2], `strides` [P, 1] and `boxes` [P, 4] are in pixels.
    """
    distances = torch.cat([centres - boxes[:, :2], boxes[:, 2:] - centres], dim=1) / strides
    places = torch.arange(bins.shape[2], device=bins.device)
    nearness = (1 - (distances.clamp(0, len(places) - 1)[..., None] - places).abs()).clamp(min=0)
    return -(nearness * bins.log_softmax(dim=2)).sum(dim=2).mean(dim=1)
