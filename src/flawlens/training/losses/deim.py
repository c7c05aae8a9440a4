"""DEIM's loss: the matchability-aware term for classes, and D-FINE's four terms for boxes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from flawlens.models.parts.box_refinement import BINS, offsets, offsets_to, xyxy_to_cxcywh
from flawlens.models.parts.dfine_decoder import QueryPrediction, StageOutput
from flawlens.training import distributed
from flawlens.training.batches import Batch
from flawlens.training.losses.denoising_queries import denoising_targets
from flawlens.training.losses.hungarian_matcher import iou_and_giou, match, union_of_matchings
from flawlens.training.recipes import Recipe

WEIGHTS = {"class": 1.0, "l1": 5.0, "giou": 2.0, "fgl": 0.15, "ddf": 1.5}
GAMMA = 1.5
TEMPERATURE = 5


@dataclass
class Pairs:
    """The matched queries, with their labels."""

    at: tuple[Tensor, ...]  # the pictures [P] and the queries [P]
    boxes: Tensor  # [P, 4], as cxcywh
    class_id: Tensor  # [P]
    world_count: int  # how many all the processes have

    @classmethod
    def of(cls, matching: Tensor, boxes: Tensor, class_id: Tensor) -> "Pairs":
        """The pairs of a `matching` [B, Q] with the labels' `boxes` [B, M, 4] and `class_id` [B, M]."""
        at = torch.nonzero(matching >= 0, as_tuple=True)
        return cls(
            at, boxes[at[0], matching[at]], class_id[at[0], matching[at]], distributed.all_reduce_count(len(at[0]))
        )

    @property
    def count(self) -> int:
        """What a sum over the pairs is divided by."""
        return max(self.world_count, 1)


def deim_loss(prediction: QueryPrediction, batch: Batch, recipe: Recipe) -> dict[str, Tensor]:
    """The terms of the `prediction`'s loss on the `batch`, by name, each summed over the stages.

    Classes follow each stage's own matching. Boxes follow the union of the matchings, as in D-FINE. The weights are
    DEIM's, whatever the `recipe`.
    """
    labels = xyxy_to_cxcywh(batch.normalised_boxes()), batch.class_id
    stages = [*prediction.stages, prediction.proposals]
    matchings = [match(stage, *labels) for stage in stages]
    terms: dict[str, list[Tensor]] = defaultdict(list)
    for stage, matching in zip(stages, matchings, strict=True):
        terms["class"].append(matchability_aware_loss(stage, Pairs.of(matching, *labels)))
    found = list(box_terms(stages, Pairs.of(union_of_matchings(matchings), *labels)))
    if prediction.denoised:
        pairs = Pairs.of(denoising_targets(batch, prediction.denoised[0].logits.shape[1]), *labels)
        terms["class"] += [matchability_aware_loss(stage, pairs) for stage in prediction.denoised]
        found += box_terms(prediction.denoised, pairs)
    for name, term in found:
        terms[name].append(term)
    return {name: weight * torch.stack(terms[name]).sum() for name, weight in WEIGHTS.items()}


def matchability_aware_loss(output: StageOutput, pairs: Pairs) -> Tensor:
    """BCE of a stage's `output`: towards IoU^gamma on the `pairs`, and towards 0 at weight p^gamma elsewhere."""
    with torch.no_grad():
        quality, _ = iou_and_giou(output.boxes[pairs.at], pairs.boxes)
        target, weight = torch.zeros_like(output.logits), output.logits.sigmoid() ** GAMMA
        target[*pairs.at, pairs.class_id], weight[*pairs.at, pairs.class_id] = quality**GAMMA, 1
    return functional.binary_cross_entropy_with_logits(output.logits, target, weight, reduction="sum") / pairs.count


def box_terms(stages: Sequence[StageOutput], pairs: Pairs) -> Iterator[tuple[str, Tensor]]:
    """The name and value of each box loss of each of the `stages`, on the `pairs`.

    The first stage holds the boxes that distributions refine. The last one with distributions is the teacher.
    """
    teacher = [stage for stage in stages if stage.edges is not None][-1]
    wanted = _two_hot(offsets_to(stages[0].boxes[pairs.at].detach(), pairs.boxes))
    for stage in stages:
        boxes = stage.boxes[pairs.at]
        quality, giou = iou_and_giou(boxes, pairs.boxes)
        yield "l1", (boxes - pairs.boxes).abs().sum() / pairs.count
        yield "giou", (1 - giou).sum() / pairs.count
        if stage.edges is not None:
            cross_entropy = -(wanted * stage.edges[pairs.at].log_softmax(dim=2)).sum(dim=(1, 2))
            yield "fgl", (cross_entropy * quality.detach()).sum() / pairs.count
            if stage is not teacher:
                yield "ddf", _distillation(stage, teacher, pairs, quality.detach())


def _two_hot(wanted: Tensor) -> Tensor:
    """Offsets [P, 4] shared [P, 4, BINS] between the bins on either side of each."""
    bins = offsets(wanted.device)
    below = (torch.bucketize(wanted, bins, right=True) - 1).clamp(0, BINS - 2)
    place = below + ((wanted - bins[below]) / (bins[below + 1] - bins[below])).clamp(0, 1)
    return (1 - (place[..., None] - torch.arange(BINS, device=wanted.device)).abs()).clamp(min=0)


def _distillation(student: StageOutput, teacher: StageOutput, pairs: Pairs, quality: Tensor) -> Tensor:
    """The divergence from the last layer's edges: weighted by IoU on the matches, and by confidence elsewhere.

    The two kinds are averaged apart, and count by the square roots of their numbers.
    """
    assert student.edges is not None and teacher.edges is not None
    ours, theirs = ((edges / TEMPERATURE).log_softmax(dim=3) for edges in (student.edges, teacher.edges.detach()))
    divergence = TEMPERATURE**2 * functional.kl_div(ours, theirs, reduction="none", log_target=True).sum(3).mean(2)
    confidence = teacher.logits.detach().amax(dim=2).sigmoid().index_put(pairs.at, quality.new_zeros(()))
    matched, unmatched = (
        pairs.world_count**0.5,
        (distributed.all_reduce_count(confidence.numel()) - pairs.world_count) ** 0.5,
    )
    on_matches, elsewhere = (divergence[pairs.at] * quality).sum(), (divergence * confidence).sum()
    return (on_matches / max(matched, 1) + elsewhere / max(unmatched, 1)) / (matched + unmatched)
