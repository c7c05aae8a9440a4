"""Merging what the scales of a pyramid found, so that a defect seen at several is reported once."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from flawlens.core.boxes import OUTWARDS, BoxIndex, enclose, iou, lies_in, overlap_by
from flawlens.core.detections import Detections
from flawlens.runtime.merge import join
from flawlens.runtime.ood import Coverage

UNSUITED = 0.3  # what a confidence is multiplied by at a scale that does not suit the model
SAME_DEFECT_IOU, SAME_DEFECT_SHARE = 0.3, 0.6  # the second is of the smaller box
FINER_WINS = 0.7  # with this share of the coarser box's confidence, since it tells near defects apart
EXPLAINED = 0.4  # the share of a coarser box that finer ones must span to stand for it


def merge_levels(coverage: Coverage, believed: Collection[float]) -> Detections:
    """`believed` are the scales whose confidences count in full."""
    merged = None
    for level in reversed(coverage.levels):
        found, scale = join(level), level[0].scale
        if scale not in believed:
            found = replace(found, confidence=UNSUITED * found.confidence)
        merged = found if merged is None else _merge(merged, found, 1 / scale, level[0].side / 2)
    assert merged is not None
    return merged


def highest_confidence(found: Detections, coverage: Coverage, believed: Collection[float]) -> float:
    """Of the merged findings, and of what was too faint to be among them."""
    faint = [view.faint * (1 if view.scale in believed else UNSUITED) for level in coverage.levels for view in level]
    return max(faint + found.confidence.tolist())


def _merge(fine: Detections, coarse: Detections, coarse_pixel: float, cell: float) -> Detections:
    """Whichever gives way passes on its confidence, so no threshold loses a defect that one scale reported."""
    kept, taken, confidence = np.ones(len(fine), bool), [], fine.confidence.copy()
    index = BoxIndex(roomy := fine.xyxy + coarse_pixel * OUTWARDS, cell)
    for row in np.argsort(-coarse.confidence, kind="stable").tolist():
        box, sure = coarse.xyxy[row], coarse.confidence[row]
        rows = index.near(box)
        rows = rows[kept[rows] & (fine.class_id[rows] == coarse.class_id[row])]
        boxes = roomy[rows]
        rows = rows[overlap_by(boxes, box, SAME_DEFECT_SHARE) | (iou(boxes, box) >= SAME_DEFECT_IOU)]
        strong = rows[fine.confidence[rows] >= FINER_WINS * sure]
        best = strong[fine.confidence[strong].argmax()] if len(strong) else None
        if best is not None and (confidence[best] >= sure or lies_in(box, enclose(fine.xyxy[strong]), EXPLAINED)):
            confidence[best] = max(confidence[best], sure)
        else:
            kept[rows] = False
            taken.append(row)
    return Detections.concatenate([replace(fine, confidence=confidence)[kept], coarse[np.array(taken, int)]])
