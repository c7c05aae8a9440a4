"""From a network's candidate boxes to one box for each defect."""

import cv2
import numpy as np

from flawlens.core.array_types import Floats
from flawlens.core.boxes import area, clip, iou, xywh
from flawlens.core.detections import Detections

SAME_DEFECT_IOU = 0.5  # within a class
SAME_BOX_IOU = 0.8  # between classes; high, since their defects may truly overlap, as oil does on a dirty blade
VOTER_SHARE = 0.1  # a box votes on a survivor's outline if it has this share of the survivor's confidence
# A barely trained network gives every cell a faint score, and suppression is quadratic. Stronger boxes have no cap.
FAINT, MOST_FAINT = 0.05, 500


def candidates(boxes: Floats, scores: Floats, floor: float, names: list[str]) -> Detections:
    """Every pair of a box [A, 4] and a class whose score [A, classes] reaches the floor."""
    row, class_id = np.divmod(np.flatnonzero(scores >= floor), scores.shape[1])
    return thin_out(Detections(boxes[row], scores[row, class_id], class_id, names), MOST_FAINT)


def best_score(boxes: Floats, scores: Floats, width: int, height: int) -> float:
    """The highest of the scores [A, classes] whose box [A, 4] reaches into a tile of this size, not its padding."""
    if not scores.size:
        return 0.0
    row, class_id = divmod(int(scores.argmax()), scores.shape[1])
    left, top, right, bottom = boxes[row].tolist()
    if min(right, width) > max(left, 0) and min(bottom, height) > max(top, 0):
        return float(scores[row, class_id])
    return float(scores[area(clip(boxes, width, height)) > 0].max(initial=0))


def thin_out(found: Detections, most_faint: int) -> Detections:
    if len(found) <= most_faint:
        return found
    return found.ranked()[: np.count_nonzero(found.confidence >= FAINT) + most_faint]


def suppress(found: Detections, floor: float = 0) -> Detections:
    """Non-maximum suppression within each class. Each survivor moves to the mean of the strong boxes on it.

    Boxes below the floor only vote.
    """
    if len(found) < 2 or not len(kept := _survivors(found[found.confidence >= floor])):
        return found[found.confidence >= floor]
    voted = []
    for start in range(0, len(kept), 256):  # in blocks, so that the matrix stays small
        block = kept[start : start + 256]
        votes = (
            (iou(block.xyxy[:, None], found.xyxy) >= SAME_DEFECT_IOU)
            & (block.class_id[:, None] == found.class_id)
            & (found.confidence >= VOTER_SHARE * block.confidence[:, None])
        )
        weights = votes * found.confidence
        voted.append(weights @ found.xyxy / weights.sum(axis=1, keepdims=True))
    # The vote may have drawn a weak survivor onto a strong one.
    return _survivors(Detections(np.concatenate(voted), kept.confidence, kept.class_id, kept.names))


def decide(found: Detections, thresholds: Floats) -> Detections:
    """What is reported: all that reaches its threshold, most confident first, with one class for each box.

    The thresholds come first, so a box is never lost to a class that is then not reported.
    """
    return one_class_each(found.above(thresholds))


def one_class_each(found: Detections) -> Detections:
    """Of the classes that claim one box, the most confident. The result is most confident first."""
    if len(found) < 2:
        return found
    boxes = xywh(found.xyxy).astype(np.float64)
    rows = cv2.dnn.NMSBoxes(boxes, found.confidence, 0, SAME_BOX_IOU)  # type: ignore[arg-type]
    return found[np.asarray(rows, np.int64)]


def other_classes(reported: Detections, claimed: Detections) -> list[dict[str, float]]:
    """For each reported box, the other classes that `claimed` has on it, with their confidences."""
    others: list[dict[str, float]] = [{} for _ in range(len(reported))]
    if len(claimed) == len(reported):
        return others
    shown = {(*box, each) for box, each in zip(reported.xyxy.tolist(), reported.class_id.tolist(), strict=True)}
    for row, (box, class_id) in enumerate(zip(claimed.xyxy.tolist(), claimed.class_id.tolist(), strict=True)):
        if (*box, class_id) not in shown:
            hiding = (iou(reported.xyxy, claimed.xyxy[row]) >= SAME_BOX_IOU - 1e-4) & (reported.class_id != class_id)
            for place in np.flatnonzero(hiding).tolist():
                others[place][claimed.names[class_id]] = float(claimed.confidence[row])
    return others


def _survivors(found: Detections) -> Detections:
    if len(found) < 2:
        return found
    boxes, class_id = xywh(found.xyxy).astype(np.float64), found.class_id.astype(np.int32)
    rows = cv2.dnn.NMSBoxesBatched(boxes, found.confidence, class_id, 0, SAME_DEFECT_IOU)  # type: ignore[arg-type]
    return found[np.asarray(rows, np.int64)]
