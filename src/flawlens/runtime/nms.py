"""Non-maximum suppression (NMS) and thresholds: from a network's candidate boxes to one box for each defect."""

import cv2
import numpy as np

from flawlens.core.array_types import Floats
from flawlens.core.boxes import area, clip, iou, xywh
from flawlens.core.detections import Detections
from flawlens.runtime.engines.interface import Outputs

LOWEST_CONFIDENCE = 0.001  # below this a candidate is noise, whatever the threshold
# A barely trained network gives every cell a faint score, and NMS is quadratic. Stronger boxes have no cap.
FAINT, MOST_FAINT = 0.05, 500  # a confidence; boxes below it in one tile

# docs/tuning.md has the sweep of each constant.
NMS_IOU = 0.5  # within a class
CROSS_CLASS_IOU = 0.8  # between classes; high, since their defects may truly overlap, as oil does on a dirty blade
VOTER_SHARE = 0.1  # of a kept box's confidence, which a box on it needs to take part in box voting


def candidates(outputs: Outputs, names: list[str], width: int, height: int, min_confidence: float) -> Detections:
    """Each pair of a box and a class in one tile's `outputs` that reaches `min_confidence`.

    The boxes are clipped to the tile's `width` and `height` in pixels. Those in its padding are left out.
    """
    boxes, scores = outputs.boxes[0], outputs.scores[0]
    reaching = np.flatnonzero(scores >= max(min_confidence, LOWEST_CONFIDENCE))
    row, class_id = np.divmod(reaching, scores.shape[1])
    found = cap_faint(Detections(clip(boxes[row], width, height), scores[row, class_id], class_id, names), MOST_FAINT)
    inside = area(found.xyxy) > 0
    return found if inside.all() else found[inside]


def best_score(outputs: Outputs, width: int, height: int) -> float:
    """The highest score in one tile's `outputs` whose box reaches into its `width` x `height` pixels."""
    boxes, scores = outputs.boxes[0], outputs.scores[0]
    if not scores.size:
        return 0.0
    row, class_id = divmod(int(scores.argmax()), scores.shape[1])
    left, top, right, bottom = boxes[row].tolist()
    if min(right, width) > max(left, 0) and min(bottom, height) > max(top, 0):  # nearly always, and quick
        return float(scores[row, class_id])
    return float(scores[area(clip(boxes, width, height)) > 0].max(initial=0))


def cap_faint(found: Detections, most_faint: int) -> Detections:
    """All of `found` that is at least FAINT, and the `most_faint` most confident of the rest."""
    if len(found) <= most_faint:
        return found
    return found.ranked()[: np.count_nonzero(found.confidence >= FAINT) + most_faint]


def nms(found: Detections, min_confidence: float = 0) -> Detections:
    """NMS within each class, with box voting: each kept box moves to the weighted mean of the strong boxes on it.

    The result reaches `min_confidence`. Boxes of `found` below it only vote.
    """
    kept = _suppress(found[found.confidence >= min_confidence])
    if len(found) < 2 or not len(kept):
        return kept
    voted = []
    for start in range(0, len(kept), 256):  # in blocks, so that the matrix stays small
        block = kept[start : start + 256]
        overlapping = iou(block.xyxy[:, None], found.xyxy) >= NMS_IOU
        same_class = block.class_id[:, None] == found.class_id
        strong = found.confidence >= VOTER_SHARE * block.confidence[:, None]
        weights = (overlapping & same_class & strong) * found.confidence
        voted.append(weights @ found.xyxy / weights.sum(axis=1, keepdims=True))
    return _suppress(kept.with_boxes(np.concatenate(voted)))  # the vote may have drawn a weak box onto a strong one


def apply_thresholds(found: Detections, thresholds: Floats) -> Detections:
    """What is reported of `found` at `thresholds`, one for each class: the most confident first, one class a box.

    The thresholds come before the NMS between classes, so a box is never lost to a class that is not reported.
    """
    found = found.above(thresholds)
    if len(found) < 2:
        return found
    boxes = xywh(found.xyxy).astype(np.float64)
    rows = cv2.dnn.NMSBoxes(boxes, found.confidence, 0, CROSS_CLASS_IOU)  # type: ignore[arg-type]
    return found[np.asarray(rows, np.int64)]


def other_classes(reported: Detections, found: Detections) -> list[dict[str, float]]:
    """For each `reported` box, the other classes of `found` that it suppressed, with their confidences."""
    others: list[dict[str, float]] = [{} for _ in range(len(reported))]
    if len(found) == len(reported):
        return others
    shown = {(*box, each) for box, each in zip(reported.xyxy.tolist(), reported.class_id.tolist(), strict=True)}
    for row, (box, class_id) in enumerate(zip(found.xyxy.tolist(), found.class_id.tolist(), strict=True)):
        if (*box, class_id) not in shown:
            same_box = iou(reported.xyxy, found.xyxy[row]) >= CROSS_CLASS_IOU - 1e-4
            for place in np.flatnonzero(same_box & (reported.class_id != class_id)).tolist():
                others[place][found.names[class_id]] = float(found.confidence[row])
    return others


def _suppress(found: Detections) -> Detections:
    if len(found) < 2:
        return found
    boxes, class_id = xywh(found.xyxy).astype(np.float64), found.class_id.astype(np.int32)
    rows = cv2.dnn.NMSBoxesBatched(boxes, found.confidence, class_id, 0, NMS_IOU)  # type: ignore[arg-type]
    return found[np.asarray(rows, np.int64)]
