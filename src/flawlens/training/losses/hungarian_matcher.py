"""One-to-one matching of queries with labels. A matching [B, Q] holds each query's label, or -1."""

from collections.abc import Sequence

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from flawlens.models.parts.box_refinement import cxcywh_to_xyxy
from flawlens.models.parts.dfine_decoder import StageOutput

CLASS_COST, L1_COST, GIOU_COST = 2, 5, 2
ALPHA = 0.25  # of the focal loss that prices a class


def iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and the generalised IoU of the boxes `a` and `b` [..., 4], as cxcywh. They broadcast."""
    areas = a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3]
    a, b = cxcywh_to_xyxy(a), cxcywh_to_xyxy(b)
    inner, outer = (
        [(upper(a[..., i + 2], b[..., i + 2]) - lower(a[..., i], b[..., i])).clamp(min=0) for i in (0, 1)]
        for upper, lower in ((torch.minimum, torch.maximum), (torch.maximum, torch.minimum))
    )
    shared, hull = inner[0] * inner[1], (outer[0] * outer[1]).clamp(min=1e-12)
    union = (areas - shared).clamp(min=1e-12)
    return shared / union, shared / union - 1 + union / hull


@torch.no_grad()
def match(output: StageOutput, boxes: Tensor, class_id: Tensor) -> Tensor:
    """The cheapest matching of the `output` with cxcywh `boxes` [B, M, 4]. `class_id` [B, M] is padded with -1."""
    logits = output.logits
    as_defect = -ALPHA * (-logits).sigmoid().square() * functional.logsigmoid(logits)
    as_nothing = -(1 - ALPHA) * logits.sigmoid().square() * functional.logsigmoid(-logits)
    of_class = (as_defect - as_nothing).gather(2, class_id.clamp(min=0)[:, None].expand(-1, logits.shape[1], -1))
    _, giou = iou_and_giou(output.boxes[:, :, None], boxes[:, None])
    costs = CLASS_COST * of_class + L1_COST * torch.cdist(output.boxes, boxes, p=1) - GIOU_COST * giou

    matching = torch.full(logits.shape[:2], -1)
    # A diverged network is matched anyhow, so that the trainer can report it.
    costs, counts = costs.nan_to_num(0, 0, 0).cpu(), (class_id >= 0).sum(1).tolist()
    for row, cost, count in zip(matching, costs, counts, strict=True):
        queries, labels = linear_sum_assignment(cost[:, :count])
        row[queries] = torch.from_numpy(labels)
    return matching.to(logits.device)


def union_of_matchings(matchings: Sequence[Tensor]) -> Tensor:
    """Each query that is in any of the `matchings`, with the label that it got most often; in a tie, the first."""
    all_stages = torch.stack(list(matchings), dim=2).sort(dim=2).values
    votes = (all_stages[..., None] == all_stages[..., None, :]).sum(dim=3) * (all_stages >= 0)
    return all_stages.gather(2, votes.argmax(dim=2, keepdim=True))[..., 0]
