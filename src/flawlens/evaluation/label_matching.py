"""Pairing detections with labels at IoU 0.5, and counting the outcomes."""

from collections.abc import Sequence

import numpy as np

from flawlens.core.array_types import Ints
from flawlens.core.boxes import iou, lies_in
from flawlens.core.detections import Detections
from flawlens.core.matching import best_first, greedy_match
from flawlens.datasets.dataset import Sample

MATCHING_IOU = 0.5
UNMATCHED = -1


def match(labels: Detections, found: Detections, *, any_class: bool = False) -> Ints:
    """For each box of `found`, the row of `labels` that it finds, or UNMATCHED. The most confident chooses first.

    Unless `any_class`, both must have the same class.
    """
    overlap = iou(found.xyxy[:, None], labels.xyxy)
    if not any_class:
        overlap *= found.class_id[:, None] == labels.class_id
    confidence = found.confidence.tolist()
    pairs = sorted(best_first(overlap, overlap >= MATCHING_IOU), key=lambda pair: (-confidence[pair[0]], pair[0]))
    rows, matches = np.full(len(found), UNMATCHED), greedy_match(pairs)
    rows[list(matches)] = list(matches.values())
    return rows


def drop_ignored(sample: Sample, found: Detections) -> Detections:
    """Without the detections that find no label and lie mostly in a region ignored for their class, as in COCO."""
    if not sample.ignored:
        return found
    boxes, class_id = sample.ignored_boxes(found.names)
    inside = lies_in(found.xyxy[:, None], boxes, MATCHING_IOU) & (found.class_id[:, None] == class_id)
    return found[~inside.any(axis=1) | (match(sample.labels, found) != UNMATCHED)]


def confusion(samples: Sequence[Sample], found: Sequence[Detections], classes: int) -> Ints:
    """Rows are what was labelled and columns what was reported; the last of each is "nothing".

    Cells count boxes, except the last, which counts the clean pictures in which nothing was reported.
    """
    matrix = np.zeros((classes + 1, classes + 1), np.int64)
    for sample, detections in zip(samples, map(drop_ignored, samples, found), strict=True):
        labels = match(sample.labels, detections)
        # Right answers are paired first, so that the diagonal agrees with each class's recall.
        left = np.setdiff1d(np.arange(len(sample.labels)), labels)
        spare = labels == UNMATCHED
        labels[spare] = np.append(left, UNMATCHED)[match(sample.labels[left], detections[spare], any_class=True)]
        np.add.at(matrix, (np.append(sample.labels.class_id, classes)[labels], detections.class_id), 1)
        missed = np.delete(sample.labels.class_id, labels[labels != UNMATCHED])
        matrix[:classes, classes] += np.bincount(missed, minlength=classes)
        matrix[classes, classes] += sample.is_clean and not len(detections)
    return matrix
