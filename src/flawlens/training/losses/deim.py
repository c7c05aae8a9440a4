"""DEIM's loss: the matchability-aware term for classes, and D-FINE's four terms for boxes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from flawlens.models.parts.box_refinement import BINS, offsets, offsets_to, to_centred
from flawlens.models.parts.dfine_decoder import Guess, QueryPrediction
from flawlens.training import distributed
from flawlens.training.batches import Batch
from flawlens.training.losses.denoising_queries import hinted_labels
from flawlens.training.losses.hungarian_matcher import match, overlaps, unite

WEIGHTS = {"class": 1.0, "l1": 5.0, "giou": 2.0, "fgl": 0.15, "ddf": 1.5}
GAMMA = 1.5
TEMPERATURE = 5


@dataclass
class Pairs:
    """The matched queries, with their labels."""

    at: tuple[Tensor, ...]  # the pictures [P] and the queries [P]
    boxes: Tensor  # [P, 4], centred
    class_id: Tensor  # [P]
    of_team: int  # how many all the processes have

    @classmethod
    def of(cls, matching: Tensor, boxes: Tensor, class_id: Tensor) -> "Pairs":
        at = torch.nonzero(matching >= 0, as_tuple=True)
        return cls(at, boxes[at[0], matching[at]], class_id[at[0], matching[at]], distributed.count(len(at[0])))

    @property
    def count(self) -> int:
        return max(self.of_team, 1)


def query_loss(prediction: QueryPrediction, batch: Batch) -> dict[str, Tensor]:
    """The weighted terms by name, each summed over the stages.

    Classes follow each stage's own matching. Boxes follow the union of the matchings, as in D-FINE.
    """
    labels = to_centred(batch.shares()), batch.class_id
    stages = [*prediction.stages, prediction.proposals]
    matchings = [match(stage, *labels) for stage in stages]
    terms: dict[str, list[Tensor]] = defaultdict(list)
    for stage, matching in zip(stages, matchings, strict=True):
        terms["class"].append(matchability_aware(stage, Pairs.of(matching, *labels)))
    found = list(box_terms(stages, Pairs.of(unite(matchings), *labels)))
    if prediction.hinted:
        pairs = Pairs.of(hinted_labels(batch, prediction.hinted[0].logits.shape[1]), *labels)
        terms["class"] += [matchability_aware(stage, pairs) for stage in prediction.hinted]
        found += box_terms(prediction.hinted, pairs)
    for name, term in found:
        terms[name].append(term)
    return {name: weight * torch.stack(terms[name]).sum() for name, weight in WEIGHTS.items()}


def matchability_aware(guess: Guess, pairs: Pairs) -> Tensor:
    """BCE towards IoU^gamma at full weight on the matches, and towards 0 at weight p^gamma elsewhere."""
    with torch.no_grad():
        quality, _ = overlaps(guess.boxes[pairs.at], pairs.boxes)
        target, weight = torch.zeros_like(guess.logits), guess.logits.sigmoid() ** GAMMA
        target[*pairs.at, pairs.class_id], weight[*pairs.at, pairs.class_id] = quality**GAMMA, 1
    return functional.binary_cross_entropy_with_logits(guess.logits, target, weight, reduction="sum") / pairs.count


def box_terms(stages: Sequence[Guess], pairs: Pairs) -> Iterator[tuple[str, Tensor]]:
    """The first stage holds the boxes that distributions refine, and the last with distributions is the teacher."""
    teacher = [stage for stage in stages if stage.edges is not None][-1]
    wanted = _nearness(offsets_to(stages[0].boxes[pairs.at].detach(), pairs.boxes))
    for stage in stages:
        boxes = stage.boxes[pairs.at]
        quality, giou = overlaps(boxes, pairs.boxes)
        yield "l1", (boxes - pairs.boxes).abs().sum() / pairs.count
        yield "giou", (1 - giou).sum() / pairs.count
        if stage.edges is not None:
            surprise = -(wanted * stage.edges[pairs.at].log_softmax(dim=2)).sum(dim=(1, 2))
            yield "fgl", (surprise * quality.detach()).sum() / pairs.count
            if stage is not teacher:
                yield "ddf", _distillation(stage, teacher, pairs, quality.detach())


def _nearness(wanted: Tensor) -> Tensor:
    """Offsets [P, 4] shared [P, 4, BINS] between the bins on either side of each."""
    bins = offsets(wanted.device)
    below = (torch.bucketize(wanted, bins, right=True) - 1).clamp(0, BINS - 2)
    place = below + ((wanted - bins[below]) / (bins[below + 1] - bins[below])).clamp(0, 1)
    return (1 - (place[..., None] - torch.arange(BINS, device=wanted.device)).abs()).clamp(min=0)


def _distillation(student: Guess, teacher: Guess, pairs: Pairs, quality: Tensor) -> Tensor:
    """The divergence from the last layer's edges: weighted by IoU on the matches, and by confidence elsewhere.

    The two kinds are averaged apart, and count by the square roots of their numbers.
    """
    assert student.edges is not None and teacher.edges is not None
    ours, theirs = ((edges / TEMPERATURE).log_softmax(dim=3) for edges in (student.edges, teacher.edges.detach()))
    divergence = TEMPERATURE**2 * functional.kl_div(ours, theirs, reduction="none", log_target=True).sum(3).mean(2)
    confidence = teacher.logits.detach().amax(dim=2).sigmoid().index_put(pairs.at, quality.new_zeros(()))
    matched, unmatched = pairs.of_team**0.5, (distributed.count(confidence.numel()) - pairs.of_team) ** 0.5
    on_matches, elsewhere = (divergence[pairs.at] * quality).sum(), (divergence * confidence).sum()
    return (on_matches / max(matched, 1) + elsewhere / max(unmatched, 1)) / (matched + unmatched)
