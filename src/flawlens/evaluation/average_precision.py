"""COCO average precision, computed by hotcoco."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import hotcoco
import numpy as np

from flawlens.core.array_types import Flags, Floats, Ints
from flawlens.core.boxes import area, xywh
from flawlens.core.detections import Detections
from flawlens.datasets.dataset import Sample

SIZES = ("all", "small", "medium", "large")  # below 32 x 32 source pixels, up to 96 x 96, and above
RECALLS = np.linspace(0, 1, 101)
MOST_DETECTIONS = 100  # of one class in one picture, as COCO has it; more where a picture has many labels


@dataclass(frozen=True, eq=False)
class Precision:
    """COCO's table of precision at each IoU, recall, class and size."""

    table: Floats  # [10 IoUs from 0.5 to 0.95, RECALLS, classes, SIZES]; -1 where there are no labels

    def average(self, *, iou50: bool, class_id: int | None = None, size: str = "all") -> float | None:
        """The AP from 0 to 1, at IoU 0.5 or else over 0.5 to 0.95, of one class or all. None without labels."""
        classes = slice(None) if class_id is None else class_id
        values = self.table[: 1 if iou50 else None, :, classes, SIZES.index(size)]
        return float(values[values >= 0].mean()) if (values >= 0).any() else None

    def curve(self, class_id: int) -> list[float]:
        """The precision of one class at each of RECALLS, at IoU 0.5."""
        return self.table[0, :, class_id, 0].tolist()


def coco_precision(samples: Sequence[Sample], found: Sequence[Detections], classes: int) -> Precision:
    """Score what was `found` in each of the `samples` against its labels. `classes` is their number."""
    evaluation = _coco_evaluation(samples, found, classes)
    evaluation.evaluate()
    evaluation.accumulate()
    return Precision(np.asarray(evaluation.eval["precision"])[..., -1])


class Matches(NamedTuple):
    """The detections of one class, the most confident first, as COCO matches them with the labels."""

    picture: Ints  # [detections]
    hit: Flags  # [10 IoUs, detections]
    ignored: Flags  # [10 IoUs, detections]: neither right nor wrong
    labels: Ints  # [pictures]: how many each has


def coco_matches(samples: Sequence[Sample], found: Sequence[Detections], classes: int) -> dict[int, Matches]:
    """The matches of each class id that has labels. The arguments are those of `coco_precision`."""
    evaluation = _coco_evaluation(samples, found, classes)
    evaluation.params.area_rng, evaluation.params.area_rng_lbl = evaluation.params.area_rng[:1], SIZES[:1]
    evaluation.evaluate()
    cells, matches = sorted(filter(None, evaluation.eval_imgs), key=lambda cell: cell["image_id"]), {}
    for class_id in range(classes):
        own = [cell for cell in cells if cell["category_id"] == class_id + 1]
        pictures, labels = [cell["image_id"] - 1 for cell in own], np.zeros(len(samples), np.int64)
        labels[pictures] = [cell["gtIgnore"].count(False) for cell in own]
        if labels.any():
            order = np.argsort(-np.concatenate([cell["dtScores"] for cell in own]), kind="stable")
            matched, ignored = (
                np.hstack([np.array(cell[key], bool) for cell in own])[:, order] for key in ("dtMatched", "dtIgnore")
            )
            picture = np.repeat(pictures, [len(cell["dtScores"]) for cell in own])[order]
            matches[class_id] = Matches(picture, matched & ~ignored, ignored, labels)
    return matches


def weighted_ap(matches: Matches, weights: Ints) -> Floats:
    """One class's AP from 0 to 1, if each picture of the `matches` were there as often as a row of `weights` says.

    `weights` is [rows, pictures], and the result is [rows, 10 IoUs]. It is NaN where a row leaves no label.
    """
    copies, labels = weights.take(matches.picture, axis=1), weights @ matches.labels
    ranks, aps = copies.cumsum(axis=1, dtype=np.int32), []
    for hit, ignored in zip(matches.hit, matches.ignored, strict=True):
        at = np.flatnonzero(hit | ignored)  # precision peaks only at a hit
        hits = (copies[:, at] * hit[at]).cumsum(axis=1)
        claimed = ranks[:, at] - (copies[:, at] * ignored[at]).cumsum(axis=1)
        precision = np.maximum.accumulate((hits / np.maximum(claimed, 1))[:, ::-1], axis=1)[:, ::-1]
        reached = np.searchsorted(RECALLS, hits / np.maximum(labels, 1)[:, None], side="right")
        aps.append((precision * np.diff(reached, prepend=0)).sum(axis=1) / len(RECALLS))
    return np.where(labels > 0, aps, np.nan).T


def _coco_evaluation(samples: Sequence[Sample], found: Sequence[Detections], classes: int) -> Any:
    labels = [
        row for index, sample in enumerate(samples) for row in _rows(index, sample.labels.xyxy, sample.labels.class_id)
    ]
    labels += [
        row | {"iscrowd": 1}
        for index, (sample, each) in enumerate(zip(samples, found, strict=True))
        for row in _rows(index, *sample.ignored_boxes(each.names))
    ]
    detections = [
        row | {"score": score}
        for index, each in enumerate(found)
        for row, score in zip(_rows(index, each.xyxy, each.class_id), each.confidence.tolist(), strict=True)
    ]

    def coco(annotations: list[dict[str, Any]]) -> Any:
        return hotcoco.COCO(
            {
                "images": [{"id": i + 1, "width": s.width, "height": s.height} for i, s in enumerate(samples)],
                "categories": [{"id": index + 1, "name": str(index)} for index in range(classes)],
                "annotations": [row | {"id": index + 1} for index, row in enumerate(annotations)],
            }
        )

    evaluation = hotcoco.COCOeval(coco(labels), coco(detections), "bbox")
    evaluation.params.max_dets = [max(MOST_DETECTIONS, *(2 * len(sample.labels) for sample in samples))]
    return evaluation


def _rows(picture: int, boxes: Floats, class_id: Ints) -> list[dict[str, Any]]:
    boxes = boxes.astype(np.float64)
    columns = xywh(boxes).tolist(), area(boxes).tolist(), class_id.tolist()
    return [
        {"image_id": picture + 1, "category_id": each + 1, "bbox": box, "area": size, "iscrowd": 0}
        for box, size, each in zip(*columns, strict=True)
    ]
