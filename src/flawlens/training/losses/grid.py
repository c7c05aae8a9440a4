"""The loss of a head that predicts from every cell."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss

from flawlens.models.parts.grid import GridPrediction
from flawlens.training.batches import Batch
from flawlens.training.losses.assignment import assign
from flawlens.training.recipes import Recipe


def grid_loss(prediction: GridPrediction, batch: Batch, recipe: Recipe) -> dict[str, Tensor]:
    """The weighted terms by name: BCE towards each cell's quality, and CIoU on the assigned cells."""
    assigned = assign(prediction, batch)
    cells = assigned.picture, assigned.cell
    total = assigned.quality.sum().clamp(min=1)

    target = torch.zeros_like(prediction.logits).index_put_((*cells, assigned.class_id), assigned.quality)
    scores = functional.binary_cross_entropy_with_logits(prediction.logits, target, reduction="sum")
    outlines = complete_box_iou_loss(prediction.boxes[cells], assigned.boxes)
    return {
        "class": recipe.class_weight * scores / total,
        "box": recipe.box_weight * (outlines * assigned.quality).sum() / total,
    }
