"""Task-aligned assignment (TOOD, Feng et al., arXiv 2108.07755): which cells learn which box."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flawlens.models.parts.dense_prediction import DensePrediction
from flawlens.training.batches import Batch

TOP_K = 10
SCORE_POWER, IOU_POWER = 0.5, 6.0


@dataclass
class Assignment:
    """The P cells that were given a box."""

    picture: Tensor  # [P], the row in the batch
    cell: Tensor  # [P]
    boxes: Tensor  # [P, 4]
    class_id: Tensor  # [P]
    quality: Tensor  # [P], the score to learn. A box's best cell gets the best IoU that any of its cells reaches


@torch.no_grad()
def assign(prediction: DensePrediction, batch: Batch) -> Assignment:
    """Give each box of the `batch` the cells inside it whose `prediction` of its class and edges is the best."""
    # A box thinner than a cell could hold no cell's centre, and would never be learnt.
    centre = (batch.boxes[..., :2] + batch.boxes[..., 2:]) / 2
    reach = ((batch.boxes[..., 2:] - batch.boxes[..., :2]) / 2).clamp(min=prediction.strides.min() / 2)
    near_x, near_y = (
        (prediction.centres[:, axis] - centre[..., axis, None]).abs() <= reach[..., axis, None] for axis in (0, 1)
    )
    inside = near_x & near_y & (batch.class_id >= 0)[..., None]  # [B, M, A]

    # From here on, one row for each pair of a box and a cell inside it.
    picture, box, cell = inside.nonzero(as_tuple=True)
    iou = _iou(prediction.boxes[picture, cell], batch.boxes[picture, box])
    score = prediction.logits[picture, cell, batch.class_id[picture, box]].sigmoid()
    alignment = (score**SCORE_POWER * iou**IOU_POWER).clamp(min=1e-30)

    table = alignment.new_zeros(inside.shape).index_put_((picture, box, cell), alignment)
    chosen = alignment >= table.topk(min(TOP_K, table.shape[-1])).values[picture, box, -1]
    # A cell that two boxes want goes to the one that it overlaps more.
    table.fill_(-1).index_put_((picture[chosen], box[chosen], cell[chosen]), iou[chosen])
    chosen &= table[picture, :, cell].argmax(dim=1) == box
    picture, box, cell, iou, alignment = (each[chosen] for each in (picture, box, cell, iou, alignment))

    def best_of_box(values: Tensor) -> Tensor:
        key = picture * inside.shape[1] + box
        return values.new_zeros(batch.class_id.numel()).scatter_reduce_(0, key, values, "amax")[key]

    quality = alignment / best_of_box(alignment) * best_of_box(iou)
    return Assignment(picture, cell, batch.boxes[picture, box], batch.class_id[picture, box], quality)


def _iou(a: Tensor, b: Tensor) -> Tensor:
    shared = (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])).clamp(min=0).prod(dim=1)
    return shared / ((a[:, 2:] - a[:, :2]).prod(dim=1) + (b[:, 2:] - b[:, :2]).prod(dim=1) - shared + 1e-9)
